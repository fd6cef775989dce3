format: 2
name: wheat
classes:
- {name: wheat_ear, ripe: true, occluded: false, defective: false, group: false, pick: false}
shape: cluster
diameter_range: [0.008, 0.12]
box_looseness: 1.0
threshold: 0.285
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
training:
  architecture: fast
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  masks: false
  command: picking-perception train wheat-data --from apple --minutes 10 --shape cluster --diameter-range
    0.008 0.12 --reference-image wheat.png --credit 'Global Wheat Head Detection 2021 (David et al.)'
    --licence 'Apache-2.0; its data are CC BY 4.0, which allows commercial use with credit' --out
    wheat
  data: very little, 15 training and 5 validation images
  credit: Global Wheat Head Detection 2021 (David et al.)
  licence: Apache-2.0; its data are CC BY 4.0, which allows commercial use with credit
  from: {name: apple, credit: 'AppleBBCH76 and AppleBBCH81 (Kodors et al.); cherry tomatoes (Wu, Wang,
      Liu and Sun 2023); Global Wheat Head Detection 2021 (David et al.); lemon backgrounds (Yusuf
      Emir)', licence: 'Apache-2.0; its data are CC BY 4.0 and MIT, which allow commercial use with
      credit'}
  steps: 1403
  minutes: 10.0
scores: {ap: 0.3649, ap50: 0.7447, labelled: 236, precision: 0.8095, recall: 0.7203, f1: 0.7623, mean_iou: 0.7545}
