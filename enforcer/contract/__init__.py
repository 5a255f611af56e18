"""The model that every contract format is read into."""
