# One Slurm job a trial. Add your hydra.launcher.partition and hydra.launcher.account.
defaults:
  - submitit_slurm

cpus_per_task: 4
mem_gb: 8
timeout_min: 240
max_num_timeout: 10  # requeues after the time limit, each of which continues from the checkpoint
array_parallelism: 32
