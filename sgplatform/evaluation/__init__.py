"""Recall under the VRD and Motifs protocols."""
