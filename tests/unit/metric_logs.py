"""Sample logs of well-known trainers. They are model-written, from memory of each program's output.

Each has three reports, in which `<n>` counts 1, 2, 3 and `<t>`, `<v>` and `<a>` stand for the values below. A line
before `---` comes only once, before them. A sample names the metrics that must have those values.
"""

# ruff: noqa: E501 (a sample's lines are as long as the program prints them)

from typing import NamedTuple

VALUES = {"t": [2.5, 1.75, 1.25], "v": [2.625, 1.875, 1.5], "a": [0.5, 0.625, 0.75]}


class Sample(NamedTuple):
    log: str
    expected: dict[str, list[float]]


def sample(template, *, end="", **names):
    start, _, report = template.rpartition("---\n\n") if "---\n\n" in template else ("", "", template)
    log = start
    for at in range(3):
        text = report.replace("<n>", str(at + 1))
        for key, values in VALUES.items():
            text = text.replace(f"<{key}>", str(values[at]))
        log += text + "\n"
    return Sample(log + end, {name: VALUES[key] for key, name in names.items()})


def bar(label, done, postfix):
    return f"\r{label}{done * 10:3}%|{'█' * done:10}| {done}/10 [00:01<00:02,  9.10it/s{postfix}]"


SAMPLES = {
    "keras 2": sample(
        "Epoch <n>/3\n\r 1/50 [..............................] - ETA: 9s - loss: 9.0 - accuracy: 0.1\b\b\b"
        "\r50/50 [==============================] - 2s 31ms/step - loss: <t> - accuracy: <a> - val_loss: <v>\n"
        "Epoch <n>: val_loss improved from 9.00000 to <v>, saving model to best.h5",
        end="\r10/10 [==============================] - 0s 2ms/step - loss: 7.0 - accuracy: 0.2\n",
        t="loss",
        v="val_loss",
        a="accuracy",
    ),
    "keras 2 in a file": sample(
        "Epoch <n>/3\n\n 1/50 [....] - ETA: 9s - loss: 9.0\n25/50 [=>..] - ETA: 1s - loss: 8.0\n"
        "50/50 [====] - 2s 31ms/step - loss: <t> - my_own: <a>",
        t="loss",
        a="my_own",
    ),
    "keras guide": sample(
        "Start of epoch <n>\nTraining loss (for one batch) at step 0: <t>\nSeen so far: 64 samples\n"
        "Training acc over epoch: <a>\nValidation acc: <v>",
        t="train_loss",
        a="train_acc",
        v="valid_acc",
    ),
    "tensorflow tutorial": sample(
        "Epoch <n>, Loss: <t>, Accuracy: 10.0, Test Loss: <v>, Test Accuracy: <a>",
        t="Loss",
        v="test_loss",
        a="test_accuracy",
    ),
    "estimator": sample(
        "INFO:tensorflow:global_step/sec: <a>\nINFO:tensorflow:loss = <t>, step = <n>00 (0.512 sec)", t="loss"
    ),
    "hugging face": sample(
        bar("", 1, "")
        + "\r     \r{'loss': <t>, 'grad_norm': nan, 'learning_rate': 4e-05, 'epoch': 0.<n>}\n"
        + bar("", 2, "")
        + "{'eval_loss': <v>, 'eval_accuracy': <a>, 'epoch': 0.<n>}",
        t="loss",
        v="eval_loss",
        a="eval_accuracy",
    ),
    "hugging face table": sample(
        "Epoch\tTraining Loss\tValidation Loss\tAccuracy\n---\n\n<n>\t<t>\t<v>\t<a>",
        t="train_loss",
        v="valid_loss",
        a="Accuracy",
    ),
    "accelerate": sample("epoch <n>: {'accuracy': <a>, 'f1': np.float64(<v>)}", a="accuracy", v="f1"),
    "fairseq": sample(
        "2026-03-12 09:14:00 | INFO | train_inner | epoch 00<n>:    100 / 500 loss=<a>, ppl=5.6, num_updates=100\n"
        "2026-03-12 09:14:00 | INFO | valid | epoch 00<n> | valid on 'valid' subset | loss <v> | best_loss 1.0\n"
        "2026-03-12 09:14:00 | INFO | train | epoch 00<n> | loss <t> | nll_loss 2.1 | wps 1000 | lr 0.0005",
        a="loss",
        v="valid_loss",
        t="train_loss",
    ),
    "fairseq json": sample(
        '[2026-03-12 09:14:00,123][valid][INFO] - {"epoch": <n>, "valid_loss": "<v>", "valid_wer": "<a>"}',
        v="valid_loss",
        a="valid_wer",
    ),
    "torchvision": sample(
        "Epoch: [<n>]  [  0/100]  eta: 0:01:00  lr: 0.1  img/s: 99.1  loss: <t> (2.9)  acc1: <a> (1.0)  max mem: 10\n"
        "Test:  [ 0/10]  eta: 0:00:01  loss: <v> (2.9)  acc1: 9.0 (9.0)  time: 0.1\nTest:  Acc@1 69.758 Acc@5 89.078",
        t="loss",
        v="test_loss",
        a="acc1",
    ),
    "imagenet example": sample(
        "Epoch: [<n>][  10/5005]\tTime  0.512 ( 0.600)\tLoss <t>e+00 (7.0e+00)\tAcc@1   <a> (  0.10)\tAcc@5  <v> ( 1.0)",
        t="Loss",
        a="Acc@1",
        v="Acc@5",
    ),
    "mnist example": sample(
        "Train Epoch: <n> [640/60000 (1%)]\tLoss: <t>\n\nTest set: Average loss: <v>, Accuracy: 9800/10000 (98%)\n",
        t="train_loss",
        v="test_loss",
    ),
    "vae example": sample(
        "Train Epoch: <n> [0/60000 (0%)]\tLoss: <t>\n====> Epoch: <n> Average loss: <a>\n====> Test set loss: <v>",
        t="train_loss",
        v="test_loss",
        a="loss",
    ),
    "quickstart": sample(
        "Epoch <n>\n------\nloss: <t>  [   64/60000]\nTest Error: \n Accuracy: 45.5%, Avg loss: <v> \n",
        t="loss",
        v="avg_loss",
    ),
    "transfer tutorial": sample(
        "Epoch <n>/24\n----------\ntrain Loss: <t> Acc: 0.1\nval Loss: <v> Acc: <a>\n",
        end="Best val Acc: 0.75\n",
        t="train_loss",
        v="val_loss",
        a="val_acc",
    ),
    "loop tutorial": sample(
        "EPOCH <n>:\n  batch 1000 loss: <a>\nLOSS train <t> valid <v>", t="train_LOSS", v="valid_LOSS"
    ),
    "cifar tutorial": sample(
        "[<n>,  2000] loss: <t>\nAccuracy of the network on the 10000 test images: <a>", t="loss", a="test_accuracy"
    ),
    "word language model": sample(
        "| epoch   <n> |   200/ 2983 batches | lr 20.00 | ms/batch 10.5 | loss  <t> | ppl  2000.10\n"
        "| end of epoch   <n> | time: 30.10s | valid loss  <v> | valid ppl   <a>",
        t="loss",
        v="valid_loss",
        a="valid_ppl",
    ),
    "brackets": sample("Epoch [<n>/3], Step [100/600], Loss: <t>, d_loss: <v>, D(x): 0.5", t="Loss", v="d_loss"),
    "gan": sample(
        "[Epoch <n>/3] [Batch 0/938] [D loss: <t>, acc.: <a>] [G loss: <v>]", t="d_loss", v="g_loss", a="acc"
    ),
    "detectron2": sample(
        "\x1b[32m[03/12 09:14:00 d2.utils.events]: \x1b[0m eta: 0:10:00  iter: <n>9  total_loss: <t>  loss_cls: <v>  "
        "time: 0.41  lr: 0.001  max_mem: 2000M\n|   AP   |  AP50  |  AP75  |\n|:------:|:------:|:------:|\n"
        "| 30.100 | <a> | nan |",
        t="total_loss",
        v="loss_cls",
        a="AP50",
    ),
    "pycocotools": sample(
        " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = <a>\n"
        " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = <v>\n"
        " Average Recall     (AR) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = <t>",
        a="AP",
        v="AP50",
        t="AR100_small",
    ),
    "mmengine": sample(
        "03/12 09:14:00 - mmengine - INFO - Epoch(train)  [<n>][ 50/500]  lr: 1.0e-03  eta: 0:10:00  time: 0.2  "
        "memory: 1000  loss: <t>  decode.loss_ce: <v>\n"
        "03/12 09:14:00 - mmengine - INFO - Epoch(val) [<n>][50/50]    accuracy/top1: <a>  time: 0.1",
        t="loss",
        v="decode.loss_ce",
        a="val_accuracy/top1",
    ),
    "ultralytics": sample(
        "\n      Epoch    GPU_mem   box_loss   cls_loss  Instances       Size\n"
        "\r\x1b[K        <n>/3      2.41G        9.0      1.402        217        640: 12% ━╸──────── 1/8 3.1it/s 0.3s"
        "\r\x1b[K        <n>/3      2.41G        <t>      <v>        217        640: 100% ━━━━━━━━━━ 8/8 3.1it/s 2.0s\n"
        "\r\x1b[K     Class     Images  Instances      Box(P     R      mAP50  mAP50-95): 100% ━━━━━━━━━━ 4/4 2.9it/s\n"
        "       all        128        929      0.640      0.537        0.1      <a>\n"
        "    person        128        254      0.800      0.600        0.7      0.5",
        t="box_loss",
        v="cls_loss",
        a="mAP50-95",
    ),
    "older yolo": sample(
        "     Epoch   gpu_mem       box       obj    labels  img_size\n"
        "\r      <n>/99     3.40G      <t>      <v>       200       640: 100%|██████████| 8/8 [00:02<00:00,  3.10it/s]",
        t="box",
        v="obj",
    ),
    "indented json": sample(
        '{\n  "epoch": <n>,\n  "loss": <t>,\n  "eval_accuracy": <a>\n}', t="loss", a="eval_accuracy"
    ),
    "trax": sample(
        "Step    <n>00: train CrossEntropyLoss |  <t>\nStep    <n>00: eval  CrossEntropyLoss |  <v>",
        t="train_CrossEntropyLoss",
        v="eval_CrossEntropyLoss",
    ),
    "dashes": sample("Epoch <n> - Train Loss - <t> - Val Loss - <v> - lr: <a>", t="train_loss", v="val_loss", a="lr"),
    "megatron": sample(
        " iteration       <n>0/    1000 | elapsed time per iteration (ms): 812.4 | learning rate: <a>E+00 | "
        "lm loss: <t>E+00 | loss scale: 1.0 | number of nan iterations:   0 |\n"
        " validation loss at iteration <n>0 | lm loss value: <v>E+00 | lm loss PPL: 1.3E+01 | ",
        t="lm_loss",
        v="valid_lm_loss",
        a="learning_rate",
    ),
    "deepspeed": sample(
        "[2026-03-12 09:14:00,123] [INFO] [loss.py:96:log_dist] [Rank 0] step=<n>0, skipped=0, lr=[<a>, 1e-05], "
        "mom=[(0.9, 0.999)]\nsteps: <n>0 loss: <t> iter time (s): 0.512 samples/sec: <v>",
        a="lr",
        t="loss",
        v="samples/sec",
    ),
    "torchtitan": sample(
        "[rank0]:[titan] 2026-03-12 09:14:00,123 - root - INFO - \x1b[31mstep:  <n>  \x1b[32mloss:  <t>  grad_norm:  <v>"
        "  \x1b[33mmemory: 10.50GiB(12.00%)  \x1b[34mtps: 5,432  tflops: <a>  mfu: 30.10%\x1b[39m",
        t="loss",
        v="grad_norm",
        a="tflops",
    ),
    "torchtune": sample("\r1|<n>|Loss: <t>:  <n>0%|█         | <n>/10 [00:01<00:09,  1.00s/it]", t="Loss"),
    "litgpt": sample(
        "Epoch 1 | iter <n> step <n> | loss train: <t>, val: <v> | iter time: 100.20 ms (step)",
        t="train_loss",
        v="val_loss",
    ),
    "llm.c": sample(
        "step    <n>/100 | loss <t> (+nanz)| norm <a> (+nanz)| lr 1e-4 | 99.1 ms\nval loss <v>",
        t="loss",
        v="val_loss",
        a="norm",
    ),
    "speedrun": sample("step:<n>/1000 train_loss:<t> val_loss:<v> train_time:100ms", t="train_loss", v="val_loss"),
    "mlx": sample(
        "Iter <n>0: Train loss <t>, Learning Rate <a>, It/sec 1.2\nIter <n>0: Val loss <v>, Val took 1.2s",
        t="train_loss",
        v="val_loss",
        a="learning_rate",
    ),
    "composer": sample(
        "[batch=<n>/100]:\n\t Train time/batch: 1\n\t Train loss/train/total: <t>\n\t Eval metrics/eval/Accuracy: <a>",
        t="train_loss/train/total",
        a="eval_metrics/eval/Accuracy",
    ),
    "verl": sample(
        "\x1b[36m(Runner pid=12)\x1b[0m step:<n> - actor/pg_loss:<t> - critic/score/mean:<a> - perf/mfu:<v>",
        t="actor/pg_loss",
        a="critic/score/mean",
        v="perf/mfu",
    ),
    "fastai": sample(
        "epoch     train_loss  valid_loss  accuracy  time    \n---\n\n"
        "\rEpoch <n>/3 : |██------| 25.00% [1/4 00:01<00:03 9.0000]\r<n>         <t>    <v>    <a>  00:03     ",
        t="train_loss",
        v="valid_loss",
        a="accuracy",
    ),
    "skorch": sample(
        "  epoch    train_loss    valid_acc    valid_loss     dur\n-------  ------------  -----------  ------------  ---\n"
        "---\n\n      <n>        \x1b[36m<t>\x1b[0m       <a>        <v>  0.0123",
        t="train_loss",
        v="valid_loss",
        a="valid_acc",
    ),
    "spacy": sample(
        "E    #       LOSS TOK2VEC  LOSS NER  ENTS_F  ENTS_P  SCORE \n---  ------  ------------  --------  ------\n---\n\n"
        "  0     <n>00          <v>     <t>    10.00    20.00    <a>",
        t="LOSS_NER",
        v="LOSS_TOK2VEC",
        a="SCORE",
    ),
    "csv on stdout": sample("epoch,loss,val_loss\n---\n\n<n>,<t>,<v>", t="loss", v="val_loss"),
    "logged table": sample(
        "2026-03-12 09:14:00,1 - INFO - epoch | train loss | val loss\n---\n\n2026-03-12 09:14:00,1 - INFO - <n> | <t> | <v>",
        t="train_loss",
        v="val_loss",
    ),
    "allennlp": sample(
        "2026-03-12 09:14:00,123 - INFO - allennlp.training - Training |  Validation\n"
        "2026-03-12 09:14:00,123 - INFO - allennlp.training - accuracy |     0.100  |     <a>\n"
        "2026-03-12 09:14:00,123 - INFO - allennlp.training - loss     |     <t>  |     <v>",
        t="train_loss",
        v="valid_loss",
        a="valid_accuracy",
    ),
    "lightning's test table": sample(
        "┏━━━━━━━━━━━━━┳━━━━━━━━━━━━━━┓\n┃ Test metric ┃ DataLoader 0 ┃\n┡━━━━━━━━━━━━━╇━━━━━━━━━━━━━━┩\n"
        "│  test_acc   │     <a>      │\n│  test_loss  │     <v>      │\n└─────────────┴──────────────┘",
        a="test_acc",
        v="test_loss",
    ),
    "lightning's rich bar": sample(
        "Epoch <n>/3  ━━━━━━━━━━━━ 50/50 0:00:04 • 0:00:00 11.20it/s v_num: 0.000 train_loss: <t> val_loss: <v>",
        t="train_loss",
        v="val_loss",
    ),
    "stable baselines": sample(
        "Eval num_timesteps=<n>000, episode_reward=<v> +/- 0.50\n------------------------\n| rollout/           |      |\n"
        "|    ep_rew_mean     | <a> |\n| time/              |      |\n|    total_timesteps | <n>048 |\n"
        "| train/             |      |\n|    loss            | <t> |\n------------------------",
        a="ep_rew_mean",
        t="loss",
        v="episode_reward",
    ),
    "cleanrl": sample("global_step=<n>00, episodic_return=[<t>]", t="episodic_return"),
    "episodes": sample("Episode <n>0\tLast reward: <t>\tAverage reward: <v>", t="last_reward", v="average_reward"),
    "xgboost with a time": sample(
        "[09:14:00] [<n>]\ttrain-rmse:<t>+0.01\teval-merror:<v>\teval-my:<a>",
        t="train-rmse",
        v="eval-merror",
        a="eval-my",
    ),
    "lightgbm": sample(
        "Training until validation scores don't improve for 5 rounds\n---\n\n"
        "[<n>]\ttraining's l2: <t>\tvalid_1's l2: <v>\tvalid_1's ndcg@1: <a>",
        end="Early stopping, best iteration is:\n[2]\ttraining's l2: 1.75\tvalid_1's l2: 1.875\tvalid_1's ndcg@1: 0.625\n",
        t="train_l2",
        v="valid_1_l2",
        a="valid_1_ndcg@1",
    ),
    "catboost": sample(
        "Learning rate set to 0.03\n---\n\n<n>:\tlearn: <t>\ttest: <v>\tbest: <v> (<n>)\ttotal: 50ms\tremaining: 1.2s",
        end="\nbestTest = 1.5\nbestIteration = 2\n",
        t="learn",
        v="test",
    ),
    "sklearn network": sample("Iteration <n>, loss = <t>\nValidation score: <a>", t="loss", a="valid_score"),
    "sklearn boosting": sample(
        "      Iter       Train Loss      OOB Improve   Remaining Time \n---\n\n         <n>           <t>     <a>      0.51s",
        t="train_loss",
        a="OOB_improve",
    ),
    "sklearn histograms": sample(
        "[<n>/100] 1 tree, 31 leaves, max depth = 8, train loss: <t>, val loss: <v>, in 0.010s",
        t="train_loss",
        v="val_loss",
    ),
    "sklearn descent": sample(
        "-- Epoch <n>\nNorm: <v>, NNZs: 20, Bias: 0.1, T: 100, Avg. loss: <t>\nTotal training time: 0.01 seconds.",
        t="loss",
        v="Norm",
    ),
    "sklearn report": sample(
        "              precision    recall  f1-score   support\n\n           0       <t>      0.90      0.90        50\n"
        "           1       0.10      0.90      0.90        50\n\n    accuracy                           <a>       100\n"
        "   macro avg       0.90      0.90      <v>       100\n",
        t="0_precision",
        a="accuracy",
        v="macro_avg_f1-score",
    ),
    "paddle": sample(
        "Epoch <n>/3\nstep 938/938 - loss: <t> - acc: <a> - 20ms/step\nEval begin...\n"
        "step 157/157 - loss: <v> - acc: 0.1 - 9ms/step\nEval samples: 10000",
        t="loss",
        v="eval_loss",
        a="acc",
    ),
    "paddleclas": sample(
        "[2026/03/12 09:14:00] ppcls INFO: [Train][Epoch <n>/20][Iter: 0/100]lr(Cosine): 0.1, top1: <a>, loss: <t>, "
        "batch_cost: 0.1s\n[2026/03/12 09:14:00] ppcls INFO: [Eval][Epoch <n>][Avg]loss: <v>, top1: 0.1",
        t="train_loss",
        v="eval_loss",
        a="train_top1",
    ),
    "flax": sample(
        "I0312 09:14:00.123456 140 train.py:148] epoch:  <n>, train_loss: <t>, test_loss: <v>, test_accuracy: <a>",
        t="train_loss",
        v="test_loss",
        a="test_accuracy",
    ),
    "flax by phase": sample(
        "train epoch: <n>, loss: <t>, accuracy: 0.1\neval epoch: <n>, loss: <v>, accuracy: <a>",
        t="train_loss",
        v="eval_loss",
        a="eval_accuracy",
    ),
    "clu": sample(
        "I0312 09:14:00.123456 140 logging_writer.py:48] [<n>00] steps_per_second=<a>, train_loss=<t>",
        t="train_loss",
        a="steps_per_second",
    ),
    "jax": sample(
        "Epoch <n> in 1.20 sec\nTraining set accuracy <a>\nTest set accuracy <v>\nLoss at step <n>0: <t>",
        a="train_accuracy",
        v="test_accuracy",
        t="Loss",
    ),
    "course": sample("Cost after iteration <n>00: <t>", t="Cost"),
    "mindspore": sample("epoch: <n> step: 100, loss is <t>", t="loss"),
    "mxnet": sample(
        "INFO:root:Epoch[<n>] Train-accuracy=<a>\nINFO:root:Epoch[<n>] Validation-accuracy=<v>",
        a="Train-accuracy",
        v="Validation-accuracy",
    ),
    "caffe": sample(
        "I0312 09:14:00.1 12 solver.cpp:218] Iteration <n>00 (10.1 iter/s, 9.9s/100 iters), loss = <t>\n"
        "I0312 09:14:00.1 12 solver.cpp:397]     Test net output #1: loss = <v> (* 1 = <v> loss)",
        t="loss",
        v="test_loss",
    ),
    "opennmt": sample(
        "[2026-03-12 09:14:00,123 INFO] Step <n>0/ 1000; acc: <a>; ppl: <v>; xent: <t>; 100/200 tok/s;",
        a="acc",
        v="ppl",
        t="xent",
    ),
    "speechbrain": sample(
        "epoch: <n>, lr: 1.0e-03 - train loss: <t> - valid loss: <v>, valid WER: <a>",
        t="train_loss",
        v="valid_loss",
        a="valid_WER",
    ),
    "espnet": sample(
        "INFO: <n>epoch results: [train] loss=<t>, time=5 minutes, [valid] loss=<v>, cer=<a>",
        t="train_loss",
        v="valid_loss",
        a="cer",
    ),
    "flair": sample(
        "2026-03-12 09:14:00,123 EPOCH <n> done: loss <t> - lr: 0.1\n2026-03-12 09:14:00,123 DEV : loss <v> - f1-score (micro avg)  <a>",
        t="loss",
        v="dev_loss",
        a="dev_f1-score",
    ),
    "ignite": sample(
        "Training Results - Epoch[<n>] Avg accuracy: 0.1 Avg loss: <t>\nValidation Results - Epoch[<n>] Avg accuracy: <a> Avg loss: <v>",
        t="train_loss",
        v="valid_loss",
        a="valid_accuracy",
    ),
    "json by mode": sample(
        '{"mode": "train", "epoch": <n>, "loss": <t>}\n{"mode": "val", "epoch": <n>, "loss": <v>}',
        t="train_loss",
        v="val_loss",
    ),
    "wandb": sample("epoch <n> loss <t>", end="wandb: Run summary:\nwandb: epoch 3\nwandb:  loss 1.25\n", t="loss"),
    "tqdm for each epoch": sample(
        bar("Epoch <n>: ", 0, "")
        + bar("Epoch <n>: ", 5, ", loss=9")
        + bar("Epoch <n>: ", 10, ", loss=<t>") * 2
        + "\n"
        + bar("Validation: ", 5, ", loss=8")
        + bar("Validation: ", 10, ", loss=<v>"),
        t="loss",
        v="valid_loss",
    ),
    "tqdm with no label": sample(bar("", 1, ", loss=9") + bar("", 5, ", loss=8") + bar("", 10, ", loss=<t>"), t="loss"),
    "tqdm and a summary": sample(bar("", 5, ", loss=9") + bar("", 10, ", loss=8") + "\nEpoch <n>: loss=<t>", t="loss"),
    "tqdm over all steps": sample(
        "\rSteps:  <n>0%|█   | <n>/10 [00:01<00:02,  9.10it/s, lr=1e-4, step_loss=<t>]" * 2, t="step_loss"
    ),
    "a line drawn again": sample("\rEpoch <n> batch 1/9 loss: 9.0\rEpoch <n> batch 9/9 loss: <t>", t="loss"),
}
