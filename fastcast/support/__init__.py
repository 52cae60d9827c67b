"""What every layer needs: argument checks, notices, atomic files and index arithmetic."""
