"""Find topics with BERTopic, with mmc_gpu in the place of both UMAP and HDBSCAN.

pip install bertopic
python examples/bertopic_topics.py FILE.txt     # one document to a line
"""

import sys
from pathlib import Path

from bertopic import BERTopic
from bertopic.dimensionality import BaseDimensionalityReduction

from mmc_gpu import MultiManifoldClustering

documents = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
# UMAP tightens chance clumps into clusters, so the embeddings go in as they are.
topics = BERTopic(
    umap_model=BaseDimensionalityReduction(), hdbscan_model=MultiManifoldClustering(metric="cosine")
)
topics.fit(documents)
print(topics.get_topic_info()[["Count", "Name"]])
