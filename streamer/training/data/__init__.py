"""What the networks learn from: corpora, augmentation, features and batches of dialogues."""
