import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.Inflater;

/** Threads that allocate in zlib, called from compiled and interpreted Java frames. */
public class Compress {
    public static void main(String[] arguments) throws InterruptedException {
        AtomicLong total = new AtomicLong();
        Thread[] threads = new Thread[4];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> {
                for (int round = 0; round < 50000; round++) {
                    Inflater inflater = new Inflater();
                    total.addAndGet(inflater.getAdler());
                    inflater.end();
                }
            });
            threads[i].start();
        }
        for (Thread thread : threads)
            thread.join();
        System.out.println(total);
    }
}
