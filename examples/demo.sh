#!/bin/sh
# Train two versions of a model, evaluate both and compare them. Then run a pipeline that tunes a third, and serve it.
# Arguments are passed to every job. For a cluster: OARLOCK_ON=kubernetes demo.sh --image IMAGE --storage CLAIM
set -e
cd "$(dirname "$0")/xgboost"

train_and_test() { # Its arguments are the job's name, the number of rounds, and the flags.
  name=$1 rounds=$2 && shift 2
  oarlock submit -f job.yaml --name "$name" --model-name cancer --model-source model.json --replace --wait "$@" \
    "python train.py --rounds $rounds"
  oarlock evaluate model --name "$name-test" --model cancer --require 'accuracy>=0.9' --code . --replace --wait "$@" \
    "python evaluate.py"
}

train_and_test cancer-1 3 "$@"
train_and_test cancer-2 40 "$@"
oarlock metrics cancer-1 cancer-2 --metric loss
oarlock evaluate compare --model-name cancer

oarlock pipeline run -f ../pipeline/pipeline.yaml --replace --wait "$@"
oarlock sweep get cancer-tune
oarlock model get cancer-tuned@champion

oarlock serve model --name cancer-api --model cancer-tuned@champion --replace --wait "$@"
echo "It goes on serving until: oarlock serve delete cancer-api. Asked for the chance that a tumour is benign:" >&2
oarlock serve request cancer-api --data @request.json
