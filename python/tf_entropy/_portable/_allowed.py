"""The ops that te.portable leaves as they are, since they give the same bits on every machine."""

from tf_entropy._portable._rules import ALSO_FOR_INTEGERS, RULES


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CONDITIONALS = _names("If StatelessIf")
CALLS = _names("PartitionedCall StatefulPartitionedCall")

_CONTROL = (
    CONDITIONALS
    | CALLS
    | _names("""
    Assert Case CheckNumerics CheckNumericsV2 DebugNumericSummaryV2 EnsureShape FakeParam NoOp
    PrintV2 StatelessCase StatelessWhile StringFormat While
""")
)

# None of these computes with a value or compares one. ScatterNd, which adds, is not among them.
_MOVES = _names("""
    BatchToSpace BatchToSpaceND Bitcast BroadcastTo Concat ConcatV2 Const DecodeRaw DeepCopy
    DepthToSpace Diag DiagPart DynamicPartition DynamicStitch ExpandDims ExtractImagePatches Fill
    Fingerprint Gather GatherNd GatherV2 Identity IdentityN MatrixBandPart MatrixDiag MatrixDiagPart
    MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2
    MatrixSetDiagV3 MirrorPad OneHot OnesLike Pack Pad PadV2 PlaceholderWithDefault PreventGradient
    RaggedGather RaggedTensorToTensor Rank Reshape ReverseSequence ReverseV2 Roll Select SelectV2
    Shape ShapeN Size Slice Snapshot SpaceToBatch SpaceToBatchND SpaceToDepth Split SplitV Squeeze
    StopGradient StridedSlice StridedSliceGrad TensorScatterUpdate TensorStridedSliceUpdate Tile
    Transpose Unpack XlaDynamicSlice XlaDynamicUpdateSlice ZerosLike
""")

_CONTAINERS = _names("""
    AssignVariableOp EmptyTensorList LookupTableFindV2 OptionalFromValue OptionalGetValue
    OptionalHasValue OptionalNone RaggedTensorFromVariant RaggedTensorToVariant ReadVariableOp
    ResourceGather ResourceGatherNd ResourceScatterNdUpdate ResourceStridedSliceAssign
    TensorListConcatV2 TensorListElementShape TensorListFromTensor TensorListGather
    TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack TensorListReserve
    TensorListResize TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem
    TensorListSplit TensorListStack VarIsInitializedOp VariableShape
""")

# Those of our ops that have no prefix, but for StochasticRound.
_CODERS = _names("""
    CreateRangeDecoder CreateRangeEncoder EntropyDecodeChannel EntropyDecodeFinalize
    EntropyDecodeIndex EntropyEncodeChannel EntropyEncodeFinalize EntropyEncodeIndex
    PmfToQuantizedCdf RangeDecode RangeEncode RunLengthDecode RunLengthEncode RunLengthGammaDecode
    RunLengthGammaEncode UnboundedIndexRangeDecode UnboundedIndexRangeEncode
""")

_ANY_TYPE = _CONTROL | _MOVES | _CONTAINERS | _CODERS

WITHOUT_FLOATS = (RULES.keys() - ALSO_FOR_INTEGERS) | _names("""
    All Any AssignAddVariableOp AssignSubVariableOp Bincount BitwiseAnd BitwiseOr BitwiseXor
    BroadcastArgs BroadcastGradientArgs ConcatOffset DenseBincount Invert InvertPermutation
    LeftShift ListDiff LogicalAnd LogicalNot LogicalOr PopulationCount RaggedRange ReduceJoin
    RightShift SegmentSum StringJoin StringLength Substr TensorScatterMax TensorScatterMin
    TensorScatterSub Unique UnravelIndex UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
    UnsortedSegmentSum
""")
"""These stay if none of their inputs and outputs is a float."""


def for_any_type(op_type: str) -> bool:
    ours = op_type.startswith("TfEntropy>") and op_type != "TfEntropy>BuildInfo"
    return ours or op_type in _ANY_TYPE
