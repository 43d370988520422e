"""Pretrained models that are split over ranks: their results, memory and speed."""
