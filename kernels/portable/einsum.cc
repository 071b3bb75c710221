#include "kernels/portable/einsum.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "kernels/portable/loops.h"
#include "kernels/portable/product.h"

namespace tf_entropy::portable {
namespace {

constexpr int kOutput = 2;
constexpr char kEllipsis = '.';

// The labels of the two operands and of the output, with one character for "...".
using Subscripts = std::array<std::string, 3>;

bool Has(const std::string& labels, char label) { return labels.find(label) != labels.npos; }

Result<Subscripts> Parse(std::string_view equation) {
  const auto invalid = [&](const char* problem) {
    return InvalidArgument("the equation '", equation, "' ", problem);
  };
  Subscripts parts;
  std::string_view rest = equation;
  const auto skip = [&rest](std::string_view text) {
    if (rest.substr(0, text.size()) != text) return false;
    rest.remove_prefix(text.size());
    return true;
  };
  int part = 0;
  while (!rest.empty()) {
    if (part < kOutput && skip(part == 0 ? "," : "->")) {
      ++part;
    } else if (!Has(parts[part], kEllipsis) && skip("...")) {
      parts[part] += kEllipsis;
    } else if (const char lower = rest[0] | 0x20; 'a' <= lower && lower <= 'z') {
      parts[part] += rest[0];
      rest.remove_prefix(1);
    } else {
      break;
    }
  }
  if (part != kOutput || !rest.empty()) return invalid("is not of the form 'ij,jk->ik'");
  for (char label : parts[kOutput]) {
    if (label != kEllipsis && !Has(parts[0] + parts[1], label)) {
      return invalid("has a label in its output alone");
    }
  }
  return parts;
}

// A label is a letter or, for an axis of the ellipsis, its negative position from the end.
struct Label {
  int name;
  int64_t size;
  bool in_output;
  int64_t strides[3];  // Zero where it is absent, and their sum where it is repeated.
};

struct Plan {
  Label& operator[](int name) {
    for (Label& label : labels) {
      if (label.name == name) return label;
    }
    labels.push_back({name, name < 0 ? 1 : kUnknownDim, false, {}});
    return labels.back();
  }

  SmallVector<Label, 8> labels;  // As they first appear.
  Dims names[3];                 // Of each axis.
  Dims output_shape;
};

Dims Expand(const std::string& subscripts, int ellipsis_rank) {
  Dims names;
  for (char label : subscripts) {
    if (label != kEllipsis) names.push_back(label);
    for (int axis = -ellipsis_rank; label == kEllipsis && axis < 0; ++axis) names.push_back(axis);
  }
  return names;
}

Result<Plan> MakePlan(std::string_view equation, const Subscripts& parts, const Dims& a,
                      const Dims& b) {
  const auto mismatch = [&] {
    return InvalidArgument("shapes ", FormatDims(a), " and ", FormatDims(b),
                           " do not suit the product '", equation, "'");
  };
  Plan plan;
  int widest = 0;
  for (int part : {0, 1}) {
    const Dims& shape = part == 0 ? a : b;
    const int spare = shape.size() + Has(parts[part], kEllipsis) - parts[part].size();
    plan.names[part] = Expand(parts[part], std::max(spare, 0));
    if (plan.names[part].size() != shape.size()) return mismatch();
    widest = std::max(widest, spare);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Label& label = plan[plan.names[part][axis]];
      const int64_t size = shape[axis];
      if (label.name < 0 && size == 1) continue;
      if (label.size == kUnknownDim || (label.name < 0 && label.size == 1)) label.size = size;
      if (size != kUnknownDim && size != label.size) return mismatch();
    }
  }
  if (widest > 0 && !Has(parts[kOutput], kEllipsis)) return mismatch();
  plan.names[kOutput] = Expand(parts[kOutput], widest);
  if (plan.names[kOutput].size() > kMaxRank) return mismatch();
  for (int name : plan.names[kOutput]) {
    plan[name].in_output = true;
    plan.output_shape.push_back(plan[name].size);
  }
  return plan;
}

template <typename T>
void Contract(Plan& plan, const std::array<const View*, 3>& views, const Executor& executor) {
  // The output's labels, each once and in its order, so that it is written in runs.
  SmallVector<Label, 8> kept;
  for (int name : plan.names[kOutput]) {
    const auto same = [name](const Label& label) { return label.name == name; };
    if (std::none_of(kept.begin(), kept.end(), same)) kept.push_back(plan[name]);
  }

  // Vectors run along the columns. Swapping the factors changes no bit.
  int64_t own_outputs[2] = {1, 1};
  int right = 1;
  for (const Label& label : kept) {
    if (label.size == 1 || (label.strides[0] != 0 && label.strides[1] != 0)) continue;
    right = label.strides[1] != 0;
    own_outputs[right] *= label.size;
  }
  if (own_outputs[right] < std::min<int64_t>(kPartialSums, own_outputs[1 - right]))
    right = 1 - right;
  const int left = 1 - right;

  Matrices<T> matrices[3] = {
      {DataOf<T>(*views[0])}, {DataOf<T>(*views[1])}, {DataOf<T>(*views[2])}};
  const auto append = [&](const Label& label, Offsets Matrices<T>::* role,
                          std::initializer_list<int> parts) {
    for (int part : parts) (matrices[part].*role).Append(label.size, label.strides[part]);
  };
  for (const Label& label : kept) {
    if (label.strides[right] == 0) {
      append(label, &Matrices<T>::rows, {left, kOutput});
    } else if (label.strides[left] == 0) {
      append(label, &Matrices<T>::columns, {right, kOutput});
    } else {
      append(label, &Matrices<T>::items, {left, right, kOutput});
    }
  }
  for (const Label& label : plan.labels) {
    if (label.in_output) continue;
    append(label, &Matrices<T>::columns, {left});
    append(label, &Matrices<T>::rows, {right});
  }
  Multiply(CopyFrom(matrices[left]), matrices[right], matrices[kOutput], executor);
}

}  // namespace

Result<PartialShape> EinsumShape(std::string_view equation, const PartialShape& a,
                                 const PartialShape& b) {
  TE_ASSIGN_OR_RETURN(const Subscripts parts, Parse(equation));
  if (!(a && b) && Has(parts[kOutput], kEllipsis)) return PartialShape();
  const auto or_unknown = [](const PartialShape& shape, const std::string& labels) {
    return shape.value_or(Dims(labels.size() - Has(labels, kEllipsis), kUnknownDim));
  };
  TE_ASSIGN_OR_RETURN(const Plan plan,
                      MakePlan(equation, parts, or_unknown(a, parts[0]), or_unknown(b, parts[1])));
  return PartialShape(plan.output_shape);
}

Status Einsum(std::string_view equation, const View& a, const View& b, const View& y,
              const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const Subscripts parts, Parse(equation));
  TE_ASSIGN_OR_RETURN(Plan plan, MakePlan(equation, parts, a.shape, b.shape));
  if (y.size() == 0) return {};
  const std::array<const View*, 3> views = {&a, &b, &y};
  int64_t written = 1;
  for (const Label& label : plan.labels) written *= label.in_output ? label.size : 1;
  const bool no_terms = a.size() == 0 || b.size() == 0;
  // A label that the output repeats writes only its diagonal.
  if (no_terms || written < y.size()) std::memset(y.data, 0, y.size() * SizeOf(y.type));
  if (no_terms) return {};
  for (int part = 0; part <= kOutput; ++part) {
    for (size_t axis = 0; axis < views[part]->shape.size(); ++axis) {
      if (views[part]->shape[axis] == 1) continue;
      plan[plan.names[part][axis]].strides[part] += views[part]->strides[axis];
    }
  }
  VisitReal(y, [&](auto zero) { Contract<decltype(zero)>(plan, views, executor); });
  return {};
}

}  // namespace tf_entropy::portable
