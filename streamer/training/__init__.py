"""Training and export. Only this package imports torch; it needs the `train` extra.

Imports point one way: each entry uses only those above it.

    recipe, cache, progress, optimisation   what all the rest share
    data/       corpora, augmentation, cached features, and batches of dialogues
    nets/       the torch modules, and their export to bundles
    stages/     the steps that make the shipped models from recipes
    adapt/      fitting a bundle to a user's own calls
    research/   the paper's DialogueRNN on any features
"""
