"""Labelled clips in, one ONNX file out."""

from otolith_models.training.trainer import TrainingReport, train

__all__ = ["TrainingReport", "train"]
