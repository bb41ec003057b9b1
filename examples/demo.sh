#!/bin/sh
# Train two versions of a model, evaluate both and compare them. Then run a pipeline that tunes a third.
# Arguments are passed to every job. For a cluster: OARLOCK_ON=kubernetes demo.sh --image IMAGE --storage CLAIM
set -e
cd "$(dirname "$0")/xgboost"

oarlock submit -f job.yaml --name cancer-1 --replace --wait "$@" "python train.py --rounds 3"
oarlock submit -f job.yaml --name cancer-2 --replace --wait "$@" "python train.py --rounds 40"
oarlock metrics cancer-1 cancer-2 --metric loss

for version in 1 2; do
  oarlock evaluate model --name "cancer-$version-test" --model-name cancer --model-version "$version" \
    --model-job "cancer-$version" --model-path model.json --require 'accuracy>=0.9' \
    --code . --replace --wait "$@" "python evaluate.py"
done
oarlock evaluate compare --model-name cancer

oarlock pipeline run -f ../pipeline/pipeline.yaml --replace --wait "$@"
oarlock sweep get cancer-tune
oarlock evaluate get cancer-test
