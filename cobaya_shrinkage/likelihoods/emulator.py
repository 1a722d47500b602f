"""Where a chain that was given `Emulator` as a class may look for it: Cobaya pickles the path."""

from cobaya_shrinkage.theories.emulator.theory import Emulator as Emulator
