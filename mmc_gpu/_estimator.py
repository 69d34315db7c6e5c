"""The scikit-learn estimator, and the one-call form of it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from numbers import Integral
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from mmc_gpu._atlas.constants import SMALLEST
from mmc_gpu._atlas.model import AtlasModel
from mmc_gpu._backends import Array, Backend, Sparse
from mmc_gpu._backends.arrays import is_sparse_matrix, on_device
from mmc_gpu._backends.portable import Portable
from mmc_gpu._backends.select import select_backend
from mmc_gpu._cloud.gaps import part_at_gaps
from mmc_gpu._cloud.prepare import Cloud, prepare_weighted
from mmc_gpu._cloud.sparse import Reduction, as_dense
from mmc_gpu._job import Job
from mmc_gpu._objects.fitted import scan_of
from mmc_gpu._objects.ground import Ground, Scan, find_ground
from mmc_gpu._objects.grouping import find_objects
from mmc_gpu._objects.inventory import list_objects, tally_objects
from mmc_gpu._objects.parts import find_solids
from mmc_gpu._objects.plan import choose_cells
from mmc_gpu._options import COUNTS, RADII, Options, check_count
from mmc_gpu._pipeline import run, run_on_graph
from mmc_gpu._ranking import rank_by_size
from mmc_gpu._search.neighbors import build_index
from mmc_gpu._search.ordering import MAX_SPATIAL_DIM, spatial_order
from mmc_gpu._shapes.fitted import clusters_of, point_offsets
from mmc_gpu._shapes.segments import Clusters, Segments, describe
from mmc_gpu._shapes.splitting import split_at_joints
from mmc_gpu._spectral.spectral import spectrum
from mmc_gpu._summaries import find_duplicates, find_exemplars, find_levels

PAPER_PARAMETERS = (*COUNTS, *RADII, "alpha")


class NoMeaningError(AttributeError, ValueError):
    """An attribute has no meaning for this data. As with `NotFittedError`, `hasattr` says False."""


def _on_demand(compute: Callable[[Any, Backend], Any]) -> Any:
    """A fitted attribute that is worked out when it is first read, since most callers want only labels."""

    def read(self: Any) -> Any:
        check_is_fitted(self)
        if compute.__name__ not in self._derived:
            with self._own_backend() as backend:
                self._derived[compute.__name__] = compute(self, backend)
        return self._derived[compute.__name__]

    return property(read)


class MultiManifoldClustering(ClusterMixin, BaseEstimator):
    """Cluster points into the curves and surfaces they lie on, even where those cross.

    Parameters
    ----------
    n_clusters : int or None
        With an integer, every point gets a label in `0..n_clusters-1`. With None the count is found,
        and clutter gets -1.
    min_cluster_size : int or None
        With `n_clusters=None`, no cluster has fewer points. By default 15 for manifolds,
        and 5 otherwise.
    tolerance : float or None
        A length in the units of X. Relief and steps smaller than it are noise.
    max_gap : float or None
        A length in the units of X. No cluster found without a count spans a wider gap.
    dimensions : collection of int, or None
        Such as `(1,)`: look only for curves, and call the rest clutter.
    affinity : {"tangent", "path", "neighbors", "precomputed"}
        "tangent" links local fits by the agreement of their tangents, or plain neighbours if the data
        has no manifolds. "path" is the method of García Trillos, He and Li as published. "neighbors" is
        the neighbour graph, whatever the data. Under "precomputed", X is a symmetric (n, n) matrix of
        weights, usually sparse.
    n_neighbors : int or None
        For `affinity="neighbors"`. By default up to 32.
    k_plus, k_minus, kappa, alpha, eps_plus, eps_minus, r : number or None
        The paper's parameters, as in `annular_graph`. Counts and `alpha` are chosen unless given; the radii
        come as a set of three. Under "tangent" they apply to the centres of the fits to curves.
    laplacian : {"normalized", "unnormalized"}
    neighbors : {"auto", "exact", "faiss"}
    metric : {"euclidean", "cosine"}
    device : {"auto", "cpu", "cuda"}
        Only "auto" falls back to the CPU.
    random_state : int, RandomState or None
    verbose : bool
        Print each stage to standard error as it begins.

    Attributes
    ----------
    labels_ : int32 array of shape (n,)
        Numbered by falling cluster size. NumPy for host input, CuPy for device input.
    n_clusters_ : int
    probabilities_ : array of shape (n,)
        How firmly each point belongs to its cluster, from 0 to 1. Clutter has 0.
    levels_ : int32 array of shape (levels, n)
        Nested clusterings from coarse to fine, one of which is `labels_`.
    exemplars_ : array of shape (n_clusters_, 5)
        The rows that are most typical of each cluster, padded with -1.
    duplicates_ : array of shape (n,)
        Each row's group of copies and near-copies, or -1.
    segments_ : structured NumPy array of shape (n_clusters_,)
        Each cluster's `label`, `size`, `dimension`, `centroid`, `normal`, `direction` and `residual` from its
        best flat; its `shape` and `shape_residual`; and its `radius`, `centre`, `length`, `area`, `slope`,
        `aspect` and `sag`. They are in the coordinates of X, and NaN where they have no meaning.
    outlines_ : array of Shapely geometries, of shape (n_clusters_,)
        3-D polygons of surfaces and lines of curves, for X in two or three dimensions.
    residuals_, normals_ : arrays of shape (n,) and (n, d)
        Each point's distance from the curve or surface that it lies on, and the unit normal there; else NaN.
    ground_, heights_ : arrays of shape (n,)
        For X in three dimensions with z up: whether each point lies on the bare earth, and how high above it.
    objects_ : int32 array of shape (n,)
        Each point's building, car, pole or tree, numbered by falling size. Ground and noise have -1.
    object_table_ : structured NumPy array
        Each object's `label`, `size` and `centroid`; the `centre`, `length`, `width`, `height` and `heading`
        of its box; and the share of it that is `solid`, and not foliage.
    affinity_matrix_ : CSR matrix of shape (g, g)
        The graph, whose nodes are small cells or points.
    nodes_ : array of shape (n,)
        Each point's node in that graph.
    settings_ : dict
        What was chosen from the data. The paper's parameters are also attributes, such as `k_plus_`.
    device_ : str
    libraries_, timings_ : dict
        The library that ran each stage, and the seconds that each took.

    Examples
    --------
    >>> from mmc_gpu import MultiManifoldClustering, datasets
    >>> X, truth = datasets.make("sphere_line", 5000)
    >>> MultiManifoldClustering().fit(X).segments_["dimension"].tolist()
    [2, 1]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_cluster_size: int | None = None,
        tolerance: float | None = None,
        max_gap: float | None = None,
        dimensions: Collection[int] | None = None,
        affinity: str = "tangent",
        n_neighbors: int | None = None,
        k_plus: int | None = None,
        k_minus: int | None = None,
        kappa: int | None = None,
        alpha: float | None = None,
        eps_plus: float | None = None,
        eps_minus: float | None = None,
        r: float | None = None,
        laplacian: str = "normalized",
        neighbors: str = "auto",
        metric: str = "euclidean",
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.tolerance = tolerance
        self.max_gap = max_gap
        self.dimensions = dimensions
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.k_plus = k_plus
        self.k_minus = k_minus
        self.kappa = kappa
        self.alpha = alpha
        self.eps_plus = eps_plus
        self.eps_minus = eps_minus
        self.r = r
        self.laplacian = laplacian
        self.neighbors = neighbors
        self.metric = metric
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, of shape (n, d), on the host or on a GPU. `y` is ignored.

        Sparse X is first reduced to 256 axes. A row counts as `sample_weight` copies of itself.
        """
        options = self._checked_options()
        like = X.data if is_sparse_matrix(X) and on_device(getattr(X, "data", None)) else X  # a cupyx matrix
        with select_backend(self.device, like) as backend:
            job, reduction = Job(backend, options, self.verbose), None
            if options.affinity == "precomputed":
                cloud, model = run_on_graph(job, X, sample_weight)
                _check_room(options.n_clusters, cloud)
            else:
                with job.stage("prepare"):
                    reduction = Reduction.of(X)
                    cloud = prepare_weighted(backend, as_dense(X, reduction), self.metric, sample_weight)
                _check_room(options.n_clusters, cloud)
                cloud, model = run(job, cloud)
            self._options, self._cloud, self._model, self._reduction = options, cloud, model, reduction
            with job.stage(self._model.cut_stage):
                self._labels, self.n_clusters_ = self._cut(backend, options.n_clusters)
            self.labels_ = backend.deliver(self._labels.take(cloud.inverse), like)
        validate_data(self, X, skip_check_array=True)
        self._derived: dict[str, Any] = {}
        self.n_features_in_ = reduction.width if reduction else len(cloud.centre) or len(cloud.inverse)
        self.device_, self.libraries_, self.timings_ = backend.name, backend.libraries, job.timings
        self.settings_ = self._model.settings
        for name in PAPER_PARAMETERS:
            setattr(self, f"{name}_", self.settings_.get(name))
        return self

    @_on_demand
    def probabilities_(self, backend: Backend) -> Array:
        firmness = self._model.firmness(backend, self._labels) * (self._labels >= 0)
        return backend.deliver(firmness[self._cloud.inverse], like=self.labels_)

    @_on_demand
    def levels_(self, backend: Backend) -> Array:
        levels = find_levels(backend, self._cloud, self._model, self._labels, self.n_clusters_)
        return backend.deliver(levels, like=self.labels_)

    @_on_demand
    def exemplars_(self, backend: Backend) -> Array:
        rows = find_exemplars(backend, self._cloud, self._model, self._labels, self.n_clusters_)
        return backend.deliver(rows, like=self.labels_)

    @_on_demand
    def duplicates_(self, backend: Backend) -> Array:
        if self._options.affinity == "precomputed":
            raise NoMeaningError("duplicates_ needs points, and this model was fitted to a graph.")
        return backend.deliver(find_duplicates(Job(backend, self._options), self._cloud), like=self.labels_)

    @property
    def segments_(self) -> np.ndarray:
        return self._segments.table

    @_on_demand
    def outlines_(self, backend: Backend) -> np.ndarray:
        from mmc_gpu._shapes.outlines import draw_outlines
        from mmc_gpu._shapes.ridges import meet_at_ridges

        self._require_places("Outlines", (2, 3))
        return meet_at_ridges(self.segments_, draw_outlines(backend, self._clusters, self._segments))

    @property
    def residuals_(self) -> Array:
        return self._offsets[0]

    @property
    def normals_(self) -> Array:
        return self._offsets[1]

    @_on_demand
    def _segments(self, backend: Backend) -> Segments:
        return describe(backend, self._clusters)

    @_on_demand
    def _offsets(self, backend: Backend) -> tuple[Array, Array]:
        distances, normals = point_offsets(backend, self._model, self._clusters, self.segments_)
        rows, like = self._cloud.inverse, self.labels_
        return backend.deliver(distances[rows], like), backend.deliver(normals[rows], like)

    @_on_demand
    def _clusters(self, backend: Backend) -> Clusters:
        dimensions = backend.xp.asarray(self._dimensions)
        return clusters_of(backend, self._model, self._cloud, self._labels, dimensions)

    @_on_demand
    def _dimensions(self, backend: Backend) -> np.ndarray:
        """Of each cluster, or 0 if it is not thin."""
        return backend.to_host(self._model.dimensions(backend, self._labels, self.n_clusters_))

    @_on_demand
    def ground_(self, backend: Backend) -> Array:
        return backend.deliver(self._ground.is_ground.take(self._cloud.inverse), like=self.labels_)

    @_on_demand
    def heights_(self, backend: Backend) -> Array:
        heights = self._ground.heights.take(self._cloud.inverse) * self._cloud.scale
        return backend.deliver(heights, like=self.labels_)

    @_on_demand
    def objects_(self, backend: Backend) -> Array:
        return backend.deliver(self._objects[0].take(self._cloud.inverse), like=self.labels_)

    @_on_demand
    def object_table_(self, backend: Backend) -> np.ndarray:
        scan, cloud = self._scan, self._cloud
        by_point = (
            scan.points,
            self._ground.heights,
            find_solids(backend, scan, self._ground) >= 0,
            cloud.copies(backend),
        )
        tallies = tally_objects(backend, *by_point, *self._objects)
        return list_objects(tallies, backend.to_host(cloud.centre), cloud.scale)

    @_on_demand
    def _scan(self, backend: Backend) -> Scan:
        self._require_places("The ground, heights and objects", (3,))
        return scan_of(backend, self._model, self._cloud)

    @_on_demand
    def _ground(self, backend: Backend) -> Ground:
        return find_ground(backend, self._scan, *choose_cells(backend, self._scan.points))

    @_on_demand
    def _objects(self, backend: Backend) -> tuple[Array, int]:
        labels = find_objects(backend, self._scan, self._ground)
        return rank_by_size(backend, labels, self._cloud, self._options.min_cluster_size or SMALLEST)

    def _require_places(self, what: str, dimensions: tuple[int, ...]) -> None:
        if self._cloud.metric == "cosine":
            raise NoMeaningError(f'{what} have no meaning with metric="cosine", which moves the points.')
        if (d := self._cloud.points.shape[1]) not in dimensions:
            needed = "two or three" if 2 in dimensions else "three"
            raise NoMeaningError(f"{what} need points in {needed} dimensions, and these have {d}.")

    def _clusters_on_host(self) -> tuple[Clusters, np.ndarray]:
        """For a tiled run, with the distinct point of each row of X."""
        with self._own_backend() as backend:
            return self._clusters.on_host(backend), backend.to_host(self._cloud.inverse)

    @_on_demand
    def affinity_matrix_(self, backend: Backend) -> Sparse:
        return backend.deliver(self._model.graph(backend), like=self.labels_)

    @_on_demand
    def nodes_(self, backend: Backend) -> Array:
        return backend.deliver(self._model.nodes(backend)[self._cloud.inverse], like=self.labels_)

    def cut(self, n_clusters: int | None) -> Array:
        """Labels of shape (n,) for another count, or for none, without a new fit. `labels_` stays."""
        check_is_fitted(self)
        check_count("n_clusters", n_clusters)
        _check_room(n_clusters, self._cloud)
        with self._own_backend() as backend:
            return backend.deliver(self._cut(backend, n_clusters)[0][self._cloud.inverse], like=self.labels_)

    def predict(self, X: Any) -> Array:
        """Label new points, of shape (q, d), by the chart they lie on or the nearest fitted point.

        With no count, a point far from everything fitted gets -1.
        """
        check_is_fitted(self)
        cloud, labels, options = self._cloud, self._labels, self._options
        if options.affinity == "precomputed":
            raise ValueError("predict needs points, and this model was fitted to a graph.")
        with self._own_backend() as backend:
            xp, points = backend.xp, cloud.transform(backend, as_dense(X, self._reduction))
            if hasattr(self, "feature_names_in_"):
                validate_data(self, X, reset=False, skip_check_array=True)
            order: Array = slice(None)
            if points.shape[1] <= MAX_SPATIAL_DIM:  # so that each reads what the last one did
                points = points.take(order := spatial_order(backend, points), axis=0)
            index = build_index(backend, cloud.points, options.neighbors)
            near, squared = index.query(points, self._model.consulted)
            steps = points - cloud.points.take(nearest := near[:, 0], axis=0)
            found = self._model.predict(backend, labels, points, near, steps, options.n_clusters is None)
            predicted = xp.empty(len(points), xp.int32)
            predicted[order] = xp.where(squared[:, 0] == 0, labels[nearest], found)
            return backend.deliver(predicted, like=X)

    def spectrum(self, count: int) -> tuple[Array, Array]:
        """The Laplacian's `count` lowest eigenvalues, and the spectral embedding of shape (n, count)."""
        check_is_fitted(self)
        with self._own_backend() as backend:
            options, graph = self._options, self._model.graph(backend)
            if not (isinstance(count, Integral) and 1 <= count <= graph.shape[0]):
                raise ValueError(
                    f"count must be between 1 and the graph's {graph.shape[0]} nodes, not {count!r}."
                )
            values, vectors = spectrum(backend, graph, count, options.laplacian, options.seed)
            embedding = vectors[self._model.nodes(backend)[self._cloud.inverse]]
            return backend.deliver(values, like=self.labels_), backend.deliver(embedding, like=self.labels_)

    def __dir__(self) -> list[str]:
        """scikit-learn's reads every attribute, which would work out all that are on demand."""
        return list(object.__dir__(self))

    def _get_fitted_attr_html(self, *arguments: Any, **options: Any) -> Any:
        """So does its view for notebooks, which gets only what is stored."""
        table = BaseEstimator._get_fitted_attr_html(SimpleNamespace(**vars(self)), *arguments, **options)
        table.estimator_class = type(self)
        return table

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        is_on_gpu = "labels_" in state and (on_device(self.labels_) or on_device(self._labels))
        return {"portable": Portable(state)} if is_on_gpu else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state.get("portable", state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = self.affinity == "precomputed", True
        return tags

    def _own_backend(self) -> AbstractContextManager[Backend]:
        """That of the fitted arrays, which a pickle may have moved from a GPU to the host."""
        return select_backend("cuda" if on_device(self._labels) else "cpu", self._labels)

    def _checked_options(self) -> Options:
        seed = int(check_random_state(self.random_state).randint(2**31))
        given = {name: getattr(self, name) for name in PAPER_PARAMETERS if getattr(self, name) is not None}
        controls = self.tolerance, self.max_gap, self.dimensions, self.n_neighbors
        return Options(
            self.n_clusters,
            self.min_cluster_size,
            self.affinity,
            self.laplacian,
            self.neighbors,
            seed,
            given,
            *controls,
        )

    def _cut(self, backend: Backend, count: int | None) -> tuple[Array, int]:
        """A label for each distinct point, numbered by falling size, and how many there are."""
        cloud, options, smallest = self._cloud, self._options, 1
        labels = self._model.cut(backend, count and int(count))
        if count is None:
            if (
                isinstance(self._model, AtlasModel)
                and cloud.points.shape[1] == 3
                and cloud.metric != "cosine"
            ):
                labels = split_at_joints(backend, self._model, cloud, labels)
            rows = len(cloud.inverse) if cloud.weights is None else int(cloud.weights.sum())
            smallest = options.min_cluster_size or min(self._model.smallest, rows)
            if options.max_gap is not None:
                labels = part_at_gaps(backend, cloud.points, labels, options.max_gap / cloud.scale)
        return rank_by_size(backend, labels, cloud, smallest, count and int(count))


def _check_room(count: int | None, cloud: Cloud) -> None:
    if count is not None and count > len(cloud.points):
        raise ValueError(
            f"n_clusters={count} is more than the {len(cloud.points)} distinct points in X "
            f"(n_samples={len(cloud.inverse)}). Ask for fewer clusters."
        )


def cluster(
    X: Any,
    n_clusters: int | None = None,
    *,
    sample_weight: Any = None,
    device: str = "auto",
    random_state: Any = 0,
    **options: Any,
) -> Array:
    """Label each row of X, of shape (n, d), with the curve or surface it lies on.

    Returns int32 labels of shape (n,), numbered by falling cluster size: NumPy for host input and CuPy for
    device input. Without `n_clusters` the count is found and clutter gets -1. The options are those of
    `MultiManifoldClustering`.

    Examples
    --------
    >>> import mmc_gpu
    >>> X, truth = mmc_gpu.datasets.make("two_spheres", 16_000)
    >>> mmc_gpu.datasets.accuracy(truth, mmc_gpu.cluster(X, 2)) > 0.99
    True
    """
    return MultiManifoldClustering(
        n_clusters, device=device, random_state=random_state, **options
    ).fit_predict(X, sample_weight=sample_weight)
