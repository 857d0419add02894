"""Operating system services: files, paths, git, directory walks, file watching, worker processes and the cache."""
