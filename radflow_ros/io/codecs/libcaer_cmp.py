"""libcaer_driver's compressed encoding: EVT 3.0 with other type codes, and with x and y exchanged."""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.io.codecs.evt3 import LIBCAER_CMP, WordDecoder, state_at_zero
from radflow_ros.io.codecs.records import Decoded

_PACKET_START = state_at_zero()


class LibcaerCmpDecoder:
    def __init__(self) -> None:
        self._words = WordDecoder(LIBCAER_CMP)

    def decode(self, words: NDArray[np.uint16], base_ns: int, width: int, height: int) -> Decoded:
        """No state carries over between packets: the time of each starts at `base_ns`."""
        (t, y, x, p), outside = self._words.decode(words, _PACKET_START.copy(), base_ns, height, width)
        return (t, x, y, p), outside
