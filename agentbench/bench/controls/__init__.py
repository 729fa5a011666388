"""Control arms, which change one thing about a case or its tools."""
