"""Redaction of secrets in text: numbers, dates of birth and expiry, addresses and passwords."""

from streamer.words.masking.masker import MASK, Masker, mask_numbers, mask_value

__all__ = ["MASK", "Masker", "mask_numbers", "mask_value"]
