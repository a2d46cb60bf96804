// What the calls that put no work in a stream mean for order, as their rows in api/functions.def say.
#include "api/function.h"
#include "check/order/order.h"

namespace cuvet::check {

void Order::note_call(const char* name, api::OrderEffect effect) {
  using api::OrderEffect;
  switch (effect) {
    case OrderEffect::kNone:
      return;
    case OrderEffect::kWaits:
      return host_waited_for_all();
    case OrderEffect::kChangesGraph:
      return graphs.note_edit();
    case OrderEffect::kOrdersUnseen:
      return give_up(name);
  }
}

}  // namespace cuvet::check
