"""Production on one machine: `sendy init`, `sendy up` and `sendy doctor`, over one data folder."""
