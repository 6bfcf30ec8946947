"""From a cluster of faults to an edit that is tested on cases that played no part in finding it."""
