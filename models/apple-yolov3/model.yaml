format: 2
name: apple-yolov3
classes:
- {name: apple, ripe: true, occluded: false, defective: false, group: false, pick: true}
shape: sphere
diameter_range: [0.045, 0.105]
box_looseness: 1.12
threshold: 0.319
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
  architecture: yolov3-13
  backbone: plain-7-narrow
  masks: false
  scene: false
  command: picking-perception train loose-10 --from round-2 --optimizer muon --aligned-loss --no-plain-views
    --view 256 --seed 2 --steps 4500
  data: 1645 training and 154 validation images
  credit: 'AppleBBCH76, AppleBBCH81, Pear640 and CherryBBCH72 (Kodors et al.); Open Images (Google,
    and each photo''s author); cherry tomatoes (Wu, Wang, Liu and Sun 2023); Global Wheat Head
    Detection 2021 (David et al.)'
  licence: Apache-2.0; its data are CC BY, which allows commercial use with credit
  steps: 4500
  minutes: 22.3
scores: {ap: 0.4953, ap50: 0.8831, labelled: 1419, precision: 0.8723, recall: 0.8182, f1: 0.8444,
  mean_iou: 0.7943, ap50_int8: 0.8821}
