// Burns CPU on a thread, under a known chain of Rust calls.
extern "C" {
    fn clock() -> i64;
}

struct Cart(u64);

impl Cart {
    #[inline(never)]
    fn add(&mut self) {
        for _ in 0..1_000_000 {
            unsafe { std::ptr::write_volatile(&mut self.0, self.0.wrapping_add(1)) }
        }
    }
}

#[inline(never)]
fn checkout(milliseconds: i64) {
    let mut cart = Cart(0);
    while unsafe { clock() } < milliseconds * 1000 {
        cart.add();
    }
}

fn main() {
    let milliseconds = std::env::args().nth(1).unwrap().parse().unwrap();
    std::thread::spawn(move || checkout(milliseconds)).join().unwrap();
}
