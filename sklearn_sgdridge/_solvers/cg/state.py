"""Exact line searches along given directions, each made conjugate to the last few."""

from collections import deque

import numpy as np

from ..._preconditioners import Preconditioner
from ..._types import Array
from ..systems import RidgeSystem

MIN_CURVATURE = 1e-300  # its reciprocal must not overflow


class ConjugateGradientState:
    """The iterate W, its residual R and the preconditioned residual Z, each of shape (m, size).

    With Z as each direction, this is preconditioned conjugate gradients. With any other, the
    objective still cannot rise, which is why stochastic directions need no learning rate.
    """

    def __init__(
        self,
        system: RidgeSystem,
        preconditioner: Preconditioner,
        W: Array,
        R: Array,
        memory: int = 1,
    ) -> None:
        self.system, self.preconditioner, self.W = system, preconditioner, W
        # The last directions, their products with the Hessian, and their inverse curvatures.
        self.recent_steps: deque[tuple[Array, Array, Array]] = deque(maxlen=memory)
        self.objective_decrease = np.zeros(len(W))  # since the caller last reset it
        self._set_residual(R)

    def take_step(self, direction: Array, is_active: Array) -> None:
        """Make one pass over the rows. Targets that are not active do not move."""
        for previous, hessian_previous, inverse_curvature in self.recent_steps:
            overlap = np.vecdot(direction, hessian_previous) * inverse_curvature
            direction = direction - overlap[:, None] * previous
        hessian_direction = self.system.matmat(direction)
        curvature = np.vecdot(direction, hessian_direction)
        inverse_curvature = np.where(is_active & (curvature > MIN_CURVATURE), 1 / curvature, 0.0)
        slope = np.vecdot(direction, self.R)
        step_size = slope * inverse_curvature
        self.W += step_size[:, None] * direction
        self.objective_decrease += step_size * slope
        self.recent_steps.append((direction, hessian_direction, inverse_curvature))
        self._set_residual(self.R - step_size[:, None] * hessian_direction)

    def recompute_residual(self) -> None:
        """Replace the residual, which steps only update, by the true one."""
        self.recent_steps.clear()
        self._set_residual(self.system.compute_residual(self.W))

    def _set_residual(self, R: Array) -> None:
        self.R, self.Z = R, self.preconditioner.solve(R)
        self.preconditioned_norm = np.sqrt(np.abs(np.vecdot(self.Z, R)))
