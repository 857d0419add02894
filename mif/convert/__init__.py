"""Convert bundles between OKF and MIF, initialize bundle roots, and export and import JSON-LD."""
