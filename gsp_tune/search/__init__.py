"""What to try and what wins: cells, studies, λ and controls."""
