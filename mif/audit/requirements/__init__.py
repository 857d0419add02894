"""The requirements that the specifications place on a bundle, and the lint rules that check each of them."""
