"""Group sentences by topic from their embeddings.

pip install sentence-transformers
python examples/sentences.py [FILE.txt TOPICS]     # one sentence to a line; without a file, made-up ones
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

import mmc_gpu

OPENINGS = ["", "Hello, ", "Quick question: ", "Can you help? ", "Sorry to bother you, but "]
REQUESTS = {
    "my {} has not been delivered {}": ["parcel", "order", "package", "shipment"],
    "I cannot log in to {} {}": ["my account", "the website", "the app", "my profile"],
    "I was charged twice for {} {}": ["my subscription", "one purchase", "the invoice", "my plan"],
    "the {} keeps overheating {}": ["laptop", "battery", "charger", "tablet"],
}
ENDINGS = ["today.", "this week.", "again.", "and it is urgent."]

if len(sys.argv) > 2:
    sentences, topics = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines(), int(sys.argv[2])
else:
    topics = len(REQUESTS)
    sentences = [
        opening + request.format(thing, ending)
        for request, things in REQUESTS.items()
        for opening, thing, ending in product(OPENINGS, things, ENDINGS)
    ]

X = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(sentences)
labels = mmc_gpu.cluster(X, topics, metric="cosine")

for label in range(topics):
    members = np.flatnonzero(labels == label)
    typical = members[np.argmax(X[members] @ X[members].mean(axis=0))]
    print(f"{len(members):5} like: {sentences[typical]}")
mmc_gpu.plot(X, labels, "sentences.png")
