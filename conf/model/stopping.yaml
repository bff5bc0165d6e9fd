name: stopping
steps: null  # how many equally spaced dates stand in for an American's
