"""Data."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "label-range",
        Cause.ERROR,
        "t n classes failed|cur target n classes|indexerror target * is out of bounds|"
        "label value of * outside the valid range|label must be in|invalid classes inferred from unique values|"
        "class values must be smaller than num classes",
        "A label is out of range. Number the labels from 0, and make the model's number of classes cover them.",
    ),
    Kind(
        "index-range",
        Cause.ERROR,
        "srcindex srcselectdimsize|index out of range in self|assertion * index out of bounds|"
        "invalidargumenterror * indices * is not in",
        "An index is out of range for an embedding or a tensor. Check the vocabulary size "
        "(resize_token_embeddings), and truncate long inputs.",
    ),
    Kind(
        "probability-range",
        Cause.ERROR,
        "input val zero input val one|all elements of input should be between 0 and 1",
        "BCELoss got a value outside 0 to 1, or NaN. Use BCEWithLogitsLoss, and check for divergence.",
    ),
    Kind(
        "uneven-samples",
        Cause.ERROR,
        "stack expects each tensor to be equal size|each element in list of batch should be of equal size|"
        "unable to create tensor you should probably|resize storage that is not resizable|"
        "cannot batch tensors with different shapes|expected sequence of length|has an inhomogeneous shape",
        "The samples differ in size. Resize, pad or truncate them, or give the data loader a collate_fn that does.",
    ),
    Kind(
        "batch-of-one",
        Cause.ERROR,
        "expected more than 1 value per channel",
        "Batch normalisation got a batch of one sample. Pass drop_last=True to the data loader, or use larger batches.",
    ),
    Kind(
        "empty-dataset",
        Cause.ERROR,
        "num samples should be a positive integer|found 0 files in subfolders|found no valid file for the classes|"
        "couldn't find any class folder|found array with 0 sample|with n samples 0|no objects to concatenate|"
        "emptydataseterror|emptydataerror|is out of bounds for size 0|dataset is empty",
        "The dataset is empty. Check its path and filters, and that --data or --data-dir mounts it there.",
    ),
    Kind(
        "corrupt-image",
        Cause.ERROR,
        "image file is truncated|cannot identify image file|broken data stream when reading image|"
        "invalid jpeg data|unknown image file format|src empty in function|ssize empty in function",
        "An image is corrupt, truncated or missing. Log its path, and remove or skip that file.",
    ),
    Kind(
        "corrupt-file",
        Cause.ERROR,
        "badzipfile|badgzipfile|compressed file ended before|parquet magic bytes not found|datalosserror|"
        "corrupted record at|tarfile readerror|unexpected end of data|crc check failed|ran out of input|"
        "unexpected eof in archive|gzip * unexpected end of file|not in gzip format|dataset not found or corrupted|"
        "file not found or corrupted|nonmatchingchecksumerror",
        "A file, such as a checkpoint or an archive, is empty, incomplete or corrupt. Download or write it again, "
        "from one rank only, while the others wait.",
    ),
    Kind(
        "ascii-locale",
        Cause.ERROR,
        "ascii codec can't",
        'Add --env PYTHONUTF8=1 or --env LANG=C.UTF-8, or open the file with encoding="utf-8".',
    ),
    Kind(
        "wrong-encoding",
        Cause.ERROR,
        "unicodedecodeerror",
        "The file has another encoding, or is binary or compressed. Find it, and open it with the right encoding.",
    ),
    Kind(
        "malformed-record",
        Cause.ERROR,
        "jsondecodeerror|json parse error|error tokenizing data|csv parse error|couldn't cast array of type|"
        "because column names don't match|yaml scanner scannererror|yaml parser parsererror",
        "A file is malformed or cut short, or its records differ in schema. Check it at the place that the message "
        "gives.",
    ),
    Kind(
        "no-pad-token",
        Cause.ERROR,
        "does not have a padding token|if no padding token is defined",
        "Set tokenizer.pad_token = tokenizer.eos_token, and the model's pad_token_id to match.",
    ),
    Kind(
        "not-picklable",
        Cause.ERROR,
        "can't pickle|cannot pickle|can't get local object|picklingerror|task not serializable",
        "What goes to another process must be picklable. Move lambdas and local functions to the module's top "
        "level, and open files in the worker.",
    ),
    Kind(
        "missing-column",
        Cause.ERROR,
        "unresolved column|not in the dataset current columns|no columns in the dataset match|"
        "feature names mismatch|are in the columns",
        "Compare the data's column names with those that the code expects. Trainer drops unknown ones unless "
        "remove_unused_columns=False.",
    ),
    Kind(
        "bad-sample",
        Cause.ERROR,
        "batch must contain tensors",
        "The dataset returned something that cannot be batched, such as None. Filter such samples, or give a "
        "collate_fn.",
    ),
    Kind(
        "sequence-too-long",
        Cause.ERROR,
        "maximum context length is|longer than the maximum model length",
        "Truncate the inputs, or raise the model's maximum length.",
    ),
    Kind(
        "not-a-number",
        Cause.ERROR,
        "could not convert string to float|unable to parse string * at position|cast invalid input",
        "A value is text where a number is needed. Look for a header row, a wrong separator or a column that must "
        "be encoded.",
    ),
    Kind(
        "arrow-overflow",
        Cause.ERROR,
        "offset overflow while concatenating arrays|arrowcapacityerror",
        "An Arrow array has passed 2 GB. Lower batch_size and writer_batch_size in map(), or use large_string or "
        "large_list columns.",
    ),
    Kind(
        "no-chat-template",
        Cause.ERROR,
        "chat template is not set",
        "Set tokenizer.chat_template, or use the tokenizer of the model's instruction-tuned variant.",
    ),
    Kind(
        "cuda-in-dataset",
        Cause.ERROR,
        "only dense cpu tensors can be pinned",
        "Keep the dataset's tensors on the CPU and move each batch in the training loop, or set pin_memory=False.",
    ),
    Kind(
        "shape-mismatch",
        Cause.ERROR,
        "shapes cannot be multiplied|must match the size of tensor|to match target batch size|"
        "is invalid for input of size|sizes of tensors must match|expected input * channels but got|"
        "could not be broadcast together|incompatible shapes|is incompatible with the layer|"
        "must be the same as input size|must match the existing size|logits and labels must|"
        "shapes * are incompatible|required broadcastable shapes|invalid input shape|requires contracting dimensions",
        "Print the shapes at that line, and compare the batch's with those that the model and the loss expect. "
        "Truncate sequences that are too long.",
        weight=Weight.GENERAL,
    ),
)
