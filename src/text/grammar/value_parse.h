#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "text/grammar/schema.h"

namespace deltafin::text::grammar {

// One reading of the bytes so far, in which the innermost value has been given one shape. A step is
// taken only if this reading can then still be finished.
class ValueParse {
 public:
  static ValueParse Document(const SchemaNode& node);
  static ValueParse Argument(const Shape& shape, int origin);

  // Appends the readings that take `byte` too.
  void Step(char byte, std::vector<ValueParse>& next) const;
  // After a byte that opened an array or an object: joins the readings that give it the same shape.
  // Otherwise a recursive schema's would double with each level.
  static void ShareOpened(std::vector<ValueParse>& parses);
  bool Finished() const;

  int origin() const { return origin_; }
  size_t Hash() const;
  bool operator==(const ValueParse&) const = default;

 private:
  struct Container;
  struct Outer;

  // The open arrays and objects. They never change, so parses share them.
  struct Stack {
    std::shared_ptr<const Container> top;

    bool operator==(const Stack& other) const;
  };

  enum class Place : uint8_t {
    kBeforeValue,
    kAfterOpening,
    kBeforeKey,
    kInKey,
    kBeforeColon,
    kInScalar,
    kAfterValue,
    kAtClosing,  // Only within Step().
  };

  // Each moves on by one byte, or returns false and leaves the parse of no use.
  bool Take(char byte);
  bool TakeBlank();
  bool BeginValue(const Shape& shape, char byte);
  bool ContinueScalar(char byte);
  bool BeginKey();
  bool ContinueKey(char byte);
  bool BeginItem();
  bool TakePunctuation(char byte);

  void Open(const Shape& shape);
  void EndValue();

  int Depth() const;
  bool Fits(int nesting) const { return Depth() + nesting <= kMaxNesting; }
  bool InArray() const;
  bool InRawString() const;
  bool HasKeyLeft() const;
  StringChoices Keys() const;
  StringChoices Strings() const { return {.rule = shape_->text.get(), .words = &shape_->words}; }

  NumberScanner number_;
  StringScanner string_;
  Place place_ = Place::kBeforeValue;
  uint8_t letters_ = 0;  // Of null, true or false.
  uint16_t blanks_ = 0;  // In a row.
  bool is_argument_ = false;
  int origin_ = 0;                    // While no array or object is open.
  const SchemaNode* node_ = nullptr;  // Of the coming value.
  const Shape* shape_ = nullptr;      // Of the scalar being read, or of the coming argument.
  Stack stack_;
};

}  // namespace deltafin::text::grammar
