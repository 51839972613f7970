#include "text/grammar/value_parse.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/grammar/object_progress.h"

namespace deltafin::text::grammar {
namespace {

using Type = JsonValue::Type;

// The limit on blanks in a row has room for any usual indentation, but not for a model to loop in.
constexpr int kBlanks = 16;
constexpr int kBlanksPerLevel = 8;

bool IsJsonBlank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

// Parses that differed only inside a value that has ended would otherwise multiply.
void AppendUnlessPresent(ValueParse parse, std::vector<ValueParse>& parses) {
  if (std::ranges::find(parses, parse) == parses.end()) parses.push_back(std::move(parse));
}

}  // namespace

// One parse of all that encloses an array or an object.
struct ValueParse::Outer {
  Stack stack;
  int origin;
};

struct ValueParse::Container {
  const Shape* shape;
  int depth;
  size_t items = 0;     // The items begun so far.
  ObjectProgress keys;  // Used only for an object.
  std::shared_ptr<const std::vector<Outer>> outers;

  bool operator==(const Container&) const = default;

  bool CanClose() const { return keys.can_end() && items >= shape->min_items; }
};

bool ValueParse::Stack::operator==(const Stack& other) const {
  return top == other.top || (top && other.top && *top == *other.top);
}

ValueParse ValueParse::Document(const SchemaNode& node) {
  ValueParse parse;
  parse.node_ = &node;
  return parse;
}

ValueParse ValueParse::Argument(const Shape& shape, int origin) {
  ValueParse parse;
  parse.is_argument_ = true;
  parse.origin_ = origin;
  parse.shape_ = &shape;
  if (shape.type == Type::kString) parse.BeginValue(shape, '"');  // The tag stands for the quote.
  return parse;
}

void ValueParse::Step(char byte, std::vector<ValueParse>& next) const {
  ValueParse parse = *this;
  if (place_ == Place::kAfterOpening && InArray() && !IsJsonBlank(byte) && byte != ']') {
    if (parse.BeginItem()) parse.Step(byte, next);
  } else if (place_ == Place::kBeforeValue && node_ && !IsJsonBlank(byte)) {
    for (const Shape& shape : node_->shapes) {
      parse = *this;
      if (Fits(shape.nesting) && parse.BeginValue(shape, byte)) next.push_back(parse);
    }
  } else if (!parse.Take(byte)) {
    return;
  } else if (parse.place_ == Place::kAtClosing) {
    parse.EndValue();
    for (const Outer& outer : *stack_.top->outers) {
      parse.stack_ = outer.stack;
      parse.origin_ = outer.origin;
      AppendUnlessPresent(parse, next);
    }
  } else if (place_ == Place::kInScalar && parse.place_ != Place::kInScalar) {
    AppendUnlessPresent(std::move(parse), next);
  } else {
    next.push_back(std::move(parse));
  }
}

void ValueParse::ShareOpened(std::vector<ValueParse>& parses) {
  if (parses.size() < 2 || parses.front().place_ != Place::kAfterOpening) return;
  std::map<const Shape*, std::shared_ptr<std::vector<Outer>>> outers_by_shape;
  std::vector<ValueParse> shared;
  for (const ValueParse& parse : parses) {
    const Container& opened = *parse.stack_.top;
    std::shared_ptr<std::vector<Outer>>& outers = outers_by_shape[opened.shape];
    if (!outers) {
      outers = std::make_shared<std::vector<Outer>>();
      auto container = std::make_shared<Container>(opened);
      container->outers = outers;
      shared.emplace_back(parse).stack_.top = std::move(container);
    }
    outers->push_back(opened.outers->front());
  }
  parses = std::move(shared);
}

bool ValueParse::Take(char byte) {
  if (place_ == Place::kInScalar) return ContinueScalar(byte);
  if (place_ == Place::kInKey) return ContinueKey(byte);
  if (IsJsonBlank(byte)) return TakeBlank();
  blanks_ = 0;
  if (place_ == Place::kBeforeValue) return BeginValue(*shape_, byte);
  if (place_ == Place::kBeforeColon) {
    place_ = Place::kBeforeValue;
    return byte == ':';
  }
  if (!stack_.top) return false;
  if (byte == '"' && place_ != Place::kAfterValue) return BeginKey();
  return place_ != Place::kBeforeKey && TakePunctuation(byte);
}

// Blanks around an argument would be missing when the next prompt renders it.
bool ValueParse::TakeBlank() {
  return (stack_.top || !is_argument_) && ++blanks_ <= kBlanks + kBlanksPerLevel * Depth();
}

bool ValueParse::TakePunctuation(char byte) {
  if (byte == ',' && place_ == Place::kAfterValue) {
    place_ = Place::kBeforeKey;
    return InArray() ? BeginItem() : HasKeyLeft();
  }
  if (byte != (InArray() ? ']' : '}') || !stack_.top->CanClose()) return false;
  place_ = Place::kAtClosing;
  return true;
}

bool ValueParse::BeginValue(const Shape& shape, char byte) {
  blanks_ = 0;
  node_ = nullptr;
  if (shape.type == Type::kArray || shape.type == Type::kObject) {
    if (byte != (shape.type == Type::kArray ? '[' : '{')) return false;
    Open(shape);
    return true;
  }
  place_ = Place::kInScalar;
  shape_ = &shape;
  if (shape.type == Type::kNumber) return number_.Push(byte, shape.number);
  if (shape.type != Type::kString) return ContinueScalar(byte);
  string_ = StringScanner(Strings());
  return byte == '"';
}

bool ValueParse::ContinueScalar(char byte) {
  if (shape_->type == Type::kString) {
    const bool quoted = !InRawString();
    if (!quoted || byte != '"' || !string_.between_characters()) {
      return string_.Push(byte, quoted, Strings());
    }
    if (!string_.CanEnd(Strings())) return false;
    EndValue();
    return true;
  }
  if (shape_->type == Type::kNumber) {
    const bool is_delimiter = IsJsonBlank(byte) || byte == ',' || byte == ']' || byte == '}';
    if (!is_delimiter) return number_.Push(byte, shape_->number);
    if (!number_.CanEnd(shape_->number)) return false;
    EndValue();
    return Take(byte);
  }
  if (byte != shape_->spelling[letters_]) return false;
  if (++letters_ == shape_->spelling.size()) EndValue();
  return true;
}

bool ValueParse::BeginKey() {
  place_ = Place::kInKey;
  string_ = StringScanner(Keys());
  return HasKeyLeft();
}

bool ValueParse::ContinueKey(char byte) {
  if (byte != '"' || !string_.between_characters()) return string_.Push(byte, true, Keys());
  if (!string_.CanEnd(Keys())) return false;
  const ObjectProgress::Key key = string_.Word(stack_.top->shape->words);
  auto container = std::make_shared<Container>(*stack_.top);
  node_ = container->keys.ValueOf(key);
  container->keys.Write(key);
  stack_.top = std::move(container);
  string_ = {};
  place_ = Place::kBeforeColon;
  return true;
}

bool ValueParse::BeginItem() {
  const Shape& array = *stack_.top->shape;
  node_ = &array.Item(stack_.top->items);
  if (stack_.top->items >= array.max_items || !Fits(node_->nesting)) return false;
  auto container = std::make_shared<Container>(*stack_.top);
  ++container->items;
  stack_.top = std::move(container);
  place_ = Place::kBeforeValue;
  return true;
}

void ValueParse::Open(const Shape& shape) {
  auto container = std::make_shared<Container>(Container{.shape = &shape, .depth = Depth() + 1});
  container->outers =
      std::make_shared<std::vector<Outer>>(1, Outer{stack_, std::exchange(origin_, 0)});
  stack_.top = container;
  if (shape.type == Type::kObject) container->keys = ObjectProgress(shape, kMaxNesting - Depth());
  shape_ = nullptr;
  place_ = Place::kAfterOpening;
}

// Clears what the value needed, so that parses which now mean the same compare equal.
void ValueParse::EndValue() {
  number_ = {};
  string_ = {};
  letters_ = 0;
  shape_ = nullptr;
  place_ = Place::kAfterValue;
}

bool ValueParse::Finished() const {
  if (stack_.top) return false;
  if (place_ != Place::kInScalar) return place_ == Place::kAfterValue;
  if (InRawString()) return string_.CanEnd(Strings());
  return shape_->type == Type::kNumber && number_.CanEnd(shape_->number);
}

int ValueParse::Depth() const { return stack_.top ? stack_.top->depth : 0; }

bool ValueParse::InArray() const { return stack_.top->shape->type == Type::kArray; }

bool ValueParse::InRawString() const {
  return is_argument_ && !stack_.top && shape_->type == Type::kString;
}

bool ValueParse::HasKeyLeft() const { return stack_.top->keys.HasKeyLeft(); }

StringChoices ValueParse::Keys() const {
  const ObjectProgress& keys = stack_.top->keys;
  return {.words = &keys.shape().words,
          .barred = &keys.barred(),
          .other_words = keys.takes_other_keys()};
}

size_t ValueParse::Hash() const {
  size_t hash = string_.Hash() + number_.Hash();
  for (const size_t part : {static_cast<size_t>(place_), size_t{blanks_}, size_t{letters_},
                            static_cast<size_t>(Depth()), reinterpret_cast<size_t>(shape_)}) {
    hash = hash * 1'000'003 + part;
  }
  return hash;
}

}  // namespace deltafin::text::grammar
