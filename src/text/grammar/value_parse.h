#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "text/grammar/schema.h"

namespace deltafin::text::grammar {

// One parse of the bytes so far, in which the innermost value has been given one shape. A step is
// taken only if this parse can then still be finished.
class ValueParse {
 public:
  static ValueParse Document(const SchemaNode& node);
  static ValueParse Argument(const Shape& shape, int origin);

  // Appends to `next` the parses that continue this one with `byte`.
  void Step(char byte, std::vector<ValueParse>& next) const;
  // Joins the parses that gave the same shape to the array or object just opened. Otherwise a
  // recursive schema's parses would double with each level.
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

  // These consume one byte, or return false and leave the parse unusable.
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
  uint8_t letters_ = 0;  // The letters read of null, true or false.
  uint16_t blanks_ = 0;  // The blanks read in a row.
  bool is_argument_ = false;
  int origin_ = 0;                    // Valid while no array or object is open.
  const SchemaNode* node_ = nullptr;  // The schema of the coming value.
  const Shape* shape_ = nullptr;      // The current scalar's, or the coming argument's.
  Stack stack_;
};

}  // namespace deltafin::text::grammar
