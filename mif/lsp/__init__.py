"""The language server behind `mif server`. No other package depends on the Language Server Protocol (LSP)."""
