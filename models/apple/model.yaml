format: 2
name: apple
classes:
- {name: apple, ripe: true, occluded: false, defective: false, group: false, pick: true}
shape: sphere
diameter_range: [0.045, 0.105]
box_looseness: 1.0
threshold: 0.233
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
training:
  architecture: fast
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  masks: true
  scene: true
  command: picking-perception train mix-4 --from round-3 --backbone-rate 0.3 --seed 5 --minutes 62
  data: 5713 training and 201 validation images
  credit: 'AppleBBCH76, AppleBBCH81, Pear640 and CherryBBCH72 (Kodors et al.); Open Images (Google,
    and each photo''s author); cherry tomatoes (Wu, Wang, Liu and Sun 2023); Global Wheat Head
    Detection 2021 (David et al.)'
  licence: Apache-2.0; its data are CC BY, which allows commercial use with credit
  steps: 7790
  minutes: 62.0
scores: {ap: 0.4915, ap50: 0.8954, labelled: 1419, precision: 0.8507, recall: 0.8555, f1: 0.8531,
  mean_iou: 0.7801, ap50_int8: 0.8936}
