format: 2
name: apple
classes:
- {name: apple, ripe: true, occluded: false, defective: false, group: false, pick: true}
shape: sphere
diameter_range: [0.045, 0.105]
box_looseness: 1.0
threshold: 0.309
input_sizes:
- [640, 352]
- [352, 640]
- [640, 480]
- [480, 640]
- [576, 576]
- [1280, 704]
- [704, 1280]
- [960, 704]
- [704, 960]
- [864, 864]
small_input_sizes:
- [512, 288]
- [288, 512]
- [512, 384]
- [384, 512]
- [448, 448]
training: {architecture: fast, backbone: mobilenetv4_conv_small.e2400_r224_in1k, masks: true, scene: true,
  command: picking-perception train mix --masks --backbone-rate 0.3 --out r2 --minutes 14 --diameter-range
    0.045 0.105 --reference-image /work/main/models/apple/reference.jpg, data: 4179 training and 201
    validation images, credit: not stated, licence: not stated, steps: 1622, minutes: 14.0}
scores: {ap: 0.419, ap50: 0.8129, labelled: 1419, precision: 0.7519, recall: 0.7667, f1: 0.7592, mean_iou: 0.7713,
  ap50_int8: 0.8067}
