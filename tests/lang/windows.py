"""An object that its methods change, as a tile window is."""

import gpusim as gs


class Window:
    moves = 0

    def __init__(self, origin):
        self.origin, self.__secret = list(origin), 0

    def move(self, step):  # not device code
        self.origin[1] += step
        self.__secret += 1
        self.moves += 1

    @gs.device
    def secret_if_positive(self, x):
        return self.__secret if x > 0 else -1
