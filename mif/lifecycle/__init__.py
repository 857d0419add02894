"""Reports on the decay of concepts, and the commands that reinforce, archive, restore and purge them."""
