"""`python -m physicedit_diffusers`, the form that `accelerate launch -m` needs."""

from .cli import main

if __name__ == "__main__":
    main()
