"""The stages of the pipeline, each written once over the back end handed to it."""
