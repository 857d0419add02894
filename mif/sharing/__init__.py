"""The git merge driver, which lets several machines record usage in one bundle."""
