/** Waits once in libscripted, whose path is the argument, and then reads its input to the end. */
public class Shop {
    static native void waitOnce(int forReal);

    static long restock(String item, int forReal) {
        waitOnce(forReal);
        return item.length();
    }

    public static void main(String[] arguments) throws java.io.IOException {
        System.load(arguments[0]);
        java.util.function.IntConsumer order = forReal -> restock("tea", forReal);
        for (int round = 0; round < 1000; round++)
            order.accept(0);
        order.accept(1);
        System.out.println("ready");
        System.in.readAllBytes();
    }
}
