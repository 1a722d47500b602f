"""The Cobaya theories, which are the loop integrals and the emulator, and the glue to Cobaya."""
