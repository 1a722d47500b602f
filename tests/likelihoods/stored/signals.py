import numpy as np

from cobaya_shrinkage import DataVector

X = np.arange(1.0, 5)


class Signals(DataVector):
    def model_vector(self, A, c):
        template = (A - 1) * np.tile(X, 2)
        return A * np.r_[X, X**2] + c * template, {"c": template}


class Joint(DataVector):
    def model_vector(self, A):
        return A * np.r_[X, X**2, 1, 1]
