"""HTML fragments that notebooks show for results."""
