"""Sizes against an independent count of the papers' networks, which includes 16 constants of the decoder."""

import other_family_sizes
import pytest
import yolo_family_sizes
from support import detector

from openwater.config.composing import Configs
from openwater.evaluation.profiling import measure_size

DECODER_CONSTANTS = 16
SIZES = {  # unfused parameters, fused parameters, true GFLOPs
    "experiment=yolo11n": (2_590_815, 2_583_127, 6.376),
    "experiment=openwater_n": (2_590_815, 2_583_127, 6.376),
    "experiment=mfef_a": (2_773_727, 2_765_271, 6.549),
    "experiment=mfef_ab": (2_797_835, 2_789_643, 6.550),
    "experiment=mfef_ab_four_heads": (2_874_368, 2_865_912, 10.431),
    "experiment=mfef_abc": (2_146_363, 2_139_539, 9.851),
    "experiment=mfef_abc_faster": (2_122_619, 2_115_739, 9.676),
    "experiment=mfef_abc_dysample": (2_137_051, 2_130_171, 9.722),
    "experiment=mfef_full": (2_331_683, 2_323_651, 12.071),
    "experiment=yolo11n_focal_modulation": (2_698_850, 2_691_546, 6.463),
    "experiment=yolo11n_sppf_lska": (2_863_711, 2_856_023, 6.593),
    "experiment=yolo11n_efficient_sppf": (2_656_351, 2_648_663, 6.429),
    "experiment=yolo11n_rfb": (2_756_479, 2_748_135, 6.508),
    "experiment=yolo11n_imffnet": (2_124_663, 2_117_135, 11.898),
    "experiment=yolo11n_cgafusion": (2_213_328, 2_206_360, 14.305),
    "experiment=yolo11n_csfcn": (2_024_799, 2_018_343, 10.862),
    "experiment=yolo11n_slimneck": (1_870_847, 1_864_215, 9.291),
    "experiment=yolo11n_p2": (1_939_343, 1_933_023, 9.678),
    "experiment=yolov8s": (11_137_535, 11_127_519, 28.441),
    "experiment=yolov8s_som": (11_137_535, 11_127_519, 28.441),
    "experiment=yolov8s_dsconv": (9_588_415, 9_578_463, 25.524),
    "experiment=yolov8s_dsconv_textbook": (9_750_175, 9_739_679, 25.114),
    "experiment=yolov8s_hgnetv2": (8_478_479, 8_466_191, 23.277),
    "experiment=yolov8s_fb": (9_692_735, 9_682_719, 24.214),
    "experiment=yolov8s_fc": (9_479_963, 9_471_291, 23.604),
    "experiment=yolov8s_afpn": (8_755_945, 8_744_081, 38.393),
    "experiment=yolov8s_afpn_c2f": (6_904_905, 6_895_041, 30.726),
    "experiment=yolov8s_lmfn": (6_860_569, 6_840_905, 30.563),
    "experiment=dflm_bc": (7_930_843, 7_922_235, 20.687),
    "experiment=dflm_bcd": (3_653_877, 3_635_621, 22.809),
    "experiment=dflm_full": (3_653_877, 3_635_621, 22.809),
    "experiment=dflm_full backbone.downsample=separable": (3_815_637, 3_796_837, 22.398),
    "model=yolo11s": (9_429_727, 9_414_735, 21.428),
    "model=yolov8n": (3_011_823, 3_006_623, 8.087),
}


@pytest.mark.parametrize("overrides", SIZES)
def test_size(overrides):
    unfused, fused, gflops = SIZES[overrides]
    size = measure_size(detector(*overrides.split()), 640)
    assert (size["params"], size["params_fused"]) == (unfused - DECODER_CONSTANTS, fused - DECODER_CONSTANTS)
    assert size["gflops"] == pytest.approx(gflops, rel=0.001)


def test_every_experiment_has_a_size():
    assert {f"experiment={name}" for name in Configs().options("experiment")} <= {
        *SIZES,
        *yolo_family_sizes.SIZES,
        *other_family_sizes.SIZES,
    }
