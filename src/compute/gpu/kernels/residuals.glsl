// What the two kernels of Backend::MixResiduals share.

ARGUMENTS(ResidualArguments);

FUNCTION Address CandidateAt(uint candidate, uint token, uint column) {
  Address entry = WordAt(args.candidates, 4u * candidate);
  RowsAt rows = {LoadAddress(entry), LoadAddress(WordAt(entry, 2u))};
  return ValueAt(rows, args.first_token + token, column);
}
