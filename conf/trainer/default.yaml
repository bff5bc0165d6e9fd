max_steps: null  # ends the run there, whatever the stages' steps add up to
accelerator: null  # cpu, cuda, or auto, which takes the faster
devices: null
threads: null
test_points: null
progress: null  # false hides the bar
