"""Commands that restructure a bundle and keep its references valid: `mv` and `index`."""
