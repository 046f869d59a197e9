//! What the name of a type says that the user did.

use crate::import::events::table::Name;

pub const ACTIONS: &str = "view viewed views pageview pv click clicked purchase purchased buy bought \
    order ordered cart add added addtocart like liked dislike star read watch watched play played rate \
    rated fav favorite favourite wishlist share checkout conversion transaction sale impression refund \
    return";
/// They may stand beside any action without changing it.
pub const FILLERS: &str = "item items product products line order purchase transaction sale sales shop \
    user event feedback recommendation completed complete placed created issued";

/// For each meaning: its whole names, the words that have it in any name, and those that have it
/// only beside fillers, as `return` does not in `view_return_policy`. The first that fits counts.
const MEANINGS: [(Meaning, &str, &str, &str); 5] = [
    (Meaning::Cancellation, "", "", "cancel cancelled canceled cancellation void voided"),
    (
        Meaning::Undoing,
        "removefromcart removefromwishlist",
        "undo remove removed delete deleted cancel cancelled canceled unlike unliked unfavorite \
         unfavorited unfavourite unfollow unsave unstar",
        "",
    ),
    (
        Meaning::Dislike,
        "thumbsdown thumbdown downvote votedown rateddown notinterested notlike notliked notrelevant \
         creditnote creditmemo orderrefunded productreturned",
        "dislike disliked downvote downvoted",
        "return returned refund refunded chargeback hide hidden negative",
    ),
    (
        Meaning::Impression,
        "viewitemlist productlistviewed viewpromotion promotionviewed",
        "impression impressions",
        "shown displayed served exposure",
    ),
    (
        Meaning::Purchase,
        "ordercompleted checkoutcompleted placeorder",
        "",
        "purchase purchased purchases order ordered orders buy bought transaction sale invoice",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Purchase,
    /// Any other action that shows interest, such as a view.
    Interest,
    Dislike,
    /// The item was only shown.
    Impression,
    /// It takes an action back, as `remove_from_cart` does.
    Undoing,
    /// Of an order.
    Cancellation,
    /// It names no action that is known.
    Other,
}

impl Meaning {
    pub fn of(kind: &str) -> Self {
        let name = Name::new(kind);
        let fits = |(_, names, sure, plain): &&(Self, &str, &str, &str)| {
            !names.is_empty() && name.is(names)
                || name.has_word(sure)
                || name.has_word(plain) && name.has_only_words(&[plain, FILLERS])
        };
        let otherwise = if name.has_word(ACTIONS) { Self::Interest } else { Self::Other };
        MEANINGS.iter().find(fits).map_or(otherwise, |(meaning, ..)| *meaning)
    }
}

#[cfg(test)]
mod tests {
    use super::Meaning::{self, *};

    #[test]
    fn a_type_is_known_by_its_words() {
        for (meaning, kinds) in [
            (Purchase, "buy,Order Completed,order_placed,Product Purchased"),
            (Interest, "view,view_return_policy,Order Updated"),
            (Dislike, "Product Disliked,item_returned,refund_issued,not_like,hide,Credit Note"),
            (Impression, "item_impression,rec.impression,shown,view_item_list"),
            (Undoing, "unlike,remove_from_cart,Product Removed,remove_dislike,cancel_checkout"),
            (Cancellation, "cancel,Order Cancelled"),
            (Other, "simple,Line Item,hide_details,-"),
        ] {
            kinds.split(',').for_each(|kind| assert_eq!(Meaning::of(kind), meaning, "{kind}"));
        }
    }
}
