"""From the structured IR, through a graph and its passes, to a machine program."""
