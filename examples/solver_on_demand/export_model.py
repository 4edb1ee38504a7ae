"""A simulation, in Numba and in C, that calls its slow solver only where the model abstains.

This script exports the model of in_numba.py for the C hosts. In the commands below, the second run
of the host restarts from the checkpoint of the first, and four MPI ranks merge after every step.

python export_model.py build
gcc -O2 -Ibuild host.c build/ignition.c -lm -o build/host
build/host 0 100 build/checkpoint
build/host 100 200 build/checkpoint
mpicc -O2 -Ibuild mpi_host.c build/ignition.c -lm -o build/mpi_host
mpirun -n 4 build/mpi_host 1
"""

import sys

from in_numba import fit_initial_model

from fastlvq import export_c

export_c(fit_initial_model(), sys.argv[1], name="ignition")
