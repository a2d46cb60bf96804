"""A module for each framework, whose `install` is called with the module that `startup.HOOKS` names for it."""
